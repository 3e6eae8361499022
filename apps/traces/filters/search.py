from django.db.models import Q, QuerySet

from apps.core.text import to_json
from apps.traces.filters.fields import equals
from apps.traces.filters.sql import Contains
from apps.traces.filters.values import clean_text
from apps.traces.models import Trace


def search_traces(traces: QuerySet[Trace], text: str) -> QuerySet[Trace]:
    """The traces that have this text as an id, or hold it in their input, output or error."""
    if not (text := clean_text(text.strip())):
        return traces
    found = _is_id(text) | Q(Contains("error", text))
    # The columns hold JSON, in which a string's quotes and line breaks are escaped.
    for spelling in sorted({text, to_json(text)[1:-1]}):
        found |= Q(Contains("input", spelling)) | Q(Contains("output", spelling))
    return traces.filter(found)


def having_id(traces: QuerySet[Trace], text: str) -> QuerySet[Trace]:
    """The part of a search that indexes answer."""
    return traces.filter(_is_id(clean_text(text.strip())))


def _is_id(text: str) -> Q:
    return Q(external_id=text) | equals("conversation_id", text) | equals("user_id", text)
