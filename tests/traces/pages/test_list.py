import html
import re

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.urls import reverse

from apps.scores.models import Score
from apps.traces.filters import as_query
from apps.traces.models import Trace
from apps.traces.templatetags.trace_text import gist
from tests.support.traces import add_trace, add_traces, call_span, said


@pytest.fixture
def url(project):
    return reverse("traces:list", args=[project.slug])


def shown(response):
    return [trace.external_id for trace, _ in response.context["traces"]]


def test_the_url_holds_the_filter_and_the_search(web, url, project, other_project):
    original = add_trace(project, "red", tags=["vip"])
    add_trace(project, "blue", tags=["vip"])
    add_trace(project, "reddish")
    add_trace(other_project, "red", tags=["vip"])
    Trace.objects.create(project=project, external_id="red-again", replay_of=original, output="red")
    query = as_query([{"field": "tags", "op": "has", "value": "vip"}])

    assert shown(web.get(url)) == ["red", "blue", "reddish"]
    assert shown(web.get(f"{url}?{query}&q=RED")) == ["red"]
    assert web.get(f"{url}count/?{query}").text.strip() == "2 traces"
    assert "No trace matches" in web.get(url, {"q": "green"}).text


def test_a_slow_count_stops_early_until_asked_for_all(web, url, project, monkeypatch):
    monkeypatch.setattr("apps.traces.finding.COUNTED", 2)
    monkeypatch.setattr("apps.traces.finding.MANY", 3)
    for number in range(4):
        add_trace(project, f"t{number}", tags=["all", f"half-{number % 2}"])

    def count(field, op, value):
        query = as_query([{"field": field, "op": op, "value": value}])
        return web.get(f"{url}count/?{query}").text.strip()

    assert count("tags", "has", "half-0") == "2 traces"
    assert count("status", "is", "ok") == "4 traces"
    more = re.search(r'(?s)^Over .*hx-get="(.+?)"', count("tags", "has", "all"))[1]
    assert web.get(html.unescape(more)).text.strip() == "4 traces"


@pytest.mark.parametrize("path", ["", "count/", "export.csv"])
def test_a_bad_filter_shows_no_traces_and_says_why(web, url, project, path):
    add_trace(project, "a")
    response = web.get(url + path, {"f_field": "cost", "f_op": "gt", "f_value": "lots"})
    assert response.status_code == 400
    assert "Condition 1 (Cost): Enter a number" in response.text
    assert "Question a" not in response.text


def test_paging_meets_each_trace_once_in_both_directions(web, url, project, monkeypatch):
    monkeypatch.setattr("apps.traces.views.listing.PAGE_SIZE", 2)
    for number in range(7):  # three at a time share a moment
        call = call_span([said("user", "Hi")], said("assistant", "Yes"), number=number // 3)
        add_trace(project, str(number), [call])

    def walk(response, side):
        pages = [shown(response)]
        while response.context[side]:
            response = web.get(url, {side: response.context[side]})
            pages.append(shown(response))
        return pages, response

    down, last = walk(web.get(url), "older")
    assert down == [["6", "3"], ["4", "5"], ["0", "1"], ["2"]]
    assert walk(last, "newer")[0] == down[::-1]


def test_a_search_shows_what_is_near_and_then_reads_the_rest(web, url, project, monkeypatch):
    monkeypatch.setattr("apps.traces.finding.NEAR", 2)
    monkeypatch.setattr("apps.traces.views.listing.PAGE_SIZE", 2)
    for number, word in enumerate(["red", "zero", "red", "blue", "blue", "blue red"]):
        call = call_span([said("user", word)], said("assistant", "Yes"), number=number)
        add_trace(project, str(number), [call], user_id=f"u{number}")

    near = web.get(url, {"q": "red"})
    assert shown(near) == ["5"]
    assert 'hx-get="?q=red&amp;reach=all"' in near.text
    assert "1 trace" not in near.text and "Older" not in near.text
    rest = web.get(url, {"q": "red", "reach": "all"})
    assert shown(rest) == ["5", "2"] and "reach=" not in rest.text
    assert shown(web.get(url, {"q": "red", "older": rest.context["older"]})) == ["0"]

    assert "No trace matches" not in web.get(url, {"q": "zero"}).text
    assert shown(web.get(url, {"q": "u0"})) == ["0"]  # an id needs no second look
    assert "reach=" not in web.get(url, {"q": "blue"}).text  # nor does a page that is full


@pytest.mark.parametrize("position", ["x", "2026-13-01_1", f"2030-01-01T00:00:00_{10**30}"])
def test_a_mangled_position_shows_the_first_page(web, url, project, position):
    add_trace(project, "a")
    assert shown(web.get(url, {"older": position})) == ["a"]


def test_more_traces_need_no_more_queries(web, url, project):
    def queries(count):
        for trace in add_traces(project, count, prefix=f"{count}-"):
            Score.objects.create(trace=trace, key=trace.id, name="tone", value=1, simulated=True)
        with CaptureQueriesContext(connection) as captured:
            assert "tone 1 · simulated" in web.get(url).text
        return len(captured)

    assert queries(2) == queries(60)


@pytest.mark.parametrize(
    ("value", "words"),
    [
        ({"args": ["Hi"], "kwargs": {}}, "Hi"),
        ({"messages": [said("system", "Be kind"), said("user", "Hi")], "model": "m"}, "Hi"),
        ({"approved": True}, '{"approved":true}'),
        ({"a": "x", "b": "y"}, '{"a":"x","b":"y"}'),
        ([], "[]"),
        (None, ""),
    ],
)
def test_a_preview_shows_the_words_without_their_wrapping(value, words):
    assert gist(value) == words
