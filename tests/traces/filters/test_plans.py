"""An embedded install gathers no statistics, so its plans are the same at any size."""

import pytest
from django.db import connection

from apps.traces.filters import select_traces
from apps.traces.paging import NEWEST_FIRST


@pytest.mark.parametrize(
    ("condition", "look_up"),
    [
        ({"field": "user", "op": "is", "value": "u"}, "user_id=?"),
        ({"field": "conversation", "op": "is", "value": "c"}, "conversation_id=?"),
        ({"field": "score", "op": "lt", "value": 1, "key": "tone"}, "trace_id=? AND name=?"),
    ],
)
def test_sqlite_looks_up_what_has_an_index(project, condition, look_up):
    ids = select_traces(project, [condition]).order_by(*NEWEST_FIRST).values("id")[:50]
    assert list(ids) == []
    assert connection.vendor != "sqlite" or look_up in ids.explain()
