"""Time the grouping of failures, and their pages: `python -m benchmarks.failures [--traces N]`.

Every trace fails: its tool's error, one of 200 kinds, is repeated on its root, beside three model
calls with 1 KB of text each. With DATABASE_URL set, it uses that PostgreSQL server.
"""

import argparse
import os
import random
import time
from collections import Counter
from contextlib import contextmanager
from datetime import timedelta

import django

os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
django.setup()

from django.db import connection  # noqa: E402
from django.test.utils import setup_databases, teardown_databases  # noqa: E402
from django.utils import timezone  # noqa: E402

from apps.traces.store import store_spans  # noqa: E402
from benchmarks.areas.failures import pages  # noqa: E402
from benchmarks.pages import measure  # noqa: E402
from benchmarks.site import Site  # noqa: E402
from tests.support.failures import failing_spans, group_all  # noqa: E402
from tests.support.otlp import pass_time  # noqa: E402
from tests.support.traces import call_span, said  # noqa: E402

SPANS_PER_TRACE, BATCH, ROUND = 5, 100, 2000
ERRORS = [
    "flight HAT{0} is not available on 2024-05-13, total price is {0}",
    "Error code: 429 - {{'error': {{'message': 'Limit 30000, used {0}.', 'type': 'tokens'}}}}",
    "404 Client Error: Not Found for url: https://shop.test/v1/orders/{0}",
    'Traceback (most recent call last):\n  File "a.py", line 3, in f\n    g()\nKeyError: {0}',
]
TEXT = "Where is my parcel? " * 25


def trace(number, chance, start):
    kind = int(200 * chance.random() ** 8)  # the commonest has half of them
    spans = failing_spans(
        ERRORS[kind % 4].format(1000 + number),
        tool=f"tool_{kind // 4}",
        at=start,
        user_id=f"u{chance.randrange(20_000)}",
        release=f"1.{number // 10_000}",
    )
    asked, answer = [said("user", TEXT)], said("assistant", TEXT)
    calls = (
        call_span(asked, answer, number=n, parent_id="root", started_at=start) for n in (1, 2, 3)
    )
    return [*spans, *calls]


def load(project, count):
    """Seconds on the clock and of this process's CPU, by stage."""
    chance, now, clock, cpu = random.Random(0), timezone.now(), Counter(), Counter()

    @contextmanager
    def stage(name):
        began = time.perf_counter(), time.process_time()
        yield
        clock[name] += time.perf_counter() - began[0]
        cpu[name] += time.process_time() - began[1]

    for first in range(0, count, BATCH):
        numbers = range(first, min(first + BATCH, count))
        sent = {
            f"t{n}": trace(n, chance, now - timedelta(days=25) * (1 - n / count)) for n in numbers
        }
        with stage("Storing spans"):
            store_spans(project, sent)
        if numbers.stop % ROUND == 0 or numbers.stop == count:
            with stage("Finishing traces"):
                pass_time(seconds=2)
            with stage("Grouping failures"):
                group_all()
    assert project.failures.count() == count
    return clock, cpu


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--traces", type=int, default=100_000)
    parser.set_defaults(seed=0, visits=20, seconds=3)
    options = parser.parse_args()
    databases = setup_databases(verbosity=0, interactive=False, serialized_aliases=[])
    try:
        site, spans = Site(options.traces), options.traces * SPANS_PER_TRACE
        clock, cpu = load(site.project, options.traces)
        print(f"| Stage, on {connection.vendor} | Spans a second | CPU for a span |\n|---|--:|--:|")
        for name in clock:
            print(f"| {name} | {spans / clock[name]:,.0f} | {cpu[name] / spans * 1e6:.0f} µs |")
        if connection.vendor == "postgresql":  # as autovacuum soon would
            site.sql("VACUUM ANALYZE")
        print(
            f"\n| Page, at {options.traces:,} failures | p50 | p95 | Queries |\n|---|--:|--:|--:|"
        )
        for name, visit in pages(site).items():
            median, slow, queries = measure(site, visit, options.visits, options)
            print(f"| {name} | {median:.0f} ms | {slow:.0f} ms | {len(queries)} |", flush=True)
    finally:
        teardown_databases(databases, verbosity=0)


if __name__ == "__main__":
    main()
