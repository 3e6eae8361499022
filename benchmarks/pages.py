"""Time pages, API routes and commands, on small and large data: `python -m benchmarks.pages`.

It starts a PostgreSQL of its own, with PostgreSQL's default settings. Each module of
benchmarks/areas adds its data and its pages; that package says how.
"""

import argparse
import gc
import json
import os
import pkgutil
import statistics
import sys
import time
from contextlib import ExitStack, contextmanager
from importlib import import_module
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import django
from django.core.management import call_command
from django.db import connection, transaction
from django.test.utils import CaptureQueriesContext

from benchmarks import areas, commands
from benchmarks.cluster import PostgreSQL
from optimizer_site.secrets import new_keys

SMALL = 1_000
SMALL_VISITS = 5
TARGET_MS = 200
LOADING = [
    *("fsync = off", "full_page_writes = off", "autovacuum = off", "max_wal_size = '20GB'"),
    *("maintenance_work_mem = '512MB'", "work_mem = '256MB'"),
]


def note(text):
    print(text, file=sys.stderr, flush=True)


def seed(site, name):
    """Once for each database, after the areas that this one needs."""
    area = import_module(f"benchmarks.areas.{name}")
    for needed in getattr(area, "NEEDS", []):
        seed(site, needed)
    key = [name, site.size]
    if hasattr(area, "seed") and not site.sql("SELECT FROM seeded WHERE key = %s", [str(key)]):
        began = time.perf_counter()
        with transaction.atomic():
            area.seed(site)
            site.sql("INSERT INTO seeded VALUES (%s)", [str(key)])
        note(f"Seeded {name} at {site.size:,} in {time.perf_counter() - began:.0f} s")
    return area


@contextmanager
def loading(site):
    """Nothing need survive a crash meanwhile. Pages are timed with the default settings."""
    for setting in LOADING:
        site.sql(f"ALTER SYSTEM SET {setting}")
    site.sql("SELECT pg_reload_conf()")
    yield
    site.sql("VACUUM ANALYZE")  # as autovacuum soon would
    site.sql("CHECKPOINT")
    site.sql("ALTER SYSTEM RESET ALL")
    site.sql("SELECT pg_reload_conf()")


def measure(site, visit, visits, options):
    """The median, the 95th percentile, and the queries of the visit that made most."""
    chance, times, most = Random(options.seed), [], []
    deadline = time.perf_counter() + options.seconds
    for number in range(visits + 1):
        connection.queries_log.clear()
        with CaptureQueriesContext(connection) as queries:
            began = time.perf_counter()
            response = visit(chance)
            took = time.perf_counter() - began
        assert response.status_code < 400, (response.status_code, response.request)
        site.routes.add(f"/{response.resolver_match.route}")
        if number:  # the first loads code and templates
            times.append(took * 1000)
            most = max(most, queries.captured_queries, key=len)
        if len(times) >= 3 and time.perf_counter() > deadline:
            break
    return statistics.median(times), statistics.quantiles(times, n=20, method="inclusive")[-1], most


def explain(site, queries):
    for query in sorted(queries, key=lambda query: -float(query["time"]))[:3]:
        note(f"\n{query['time']} s: {query['sql'][:1500]}")
        if query["sql"].lstrip("(").startswith("SELECT") and float(query["time"]) >= 0.02:
            note("\n".join(line[:200] for (line,) in site.sql(f"EXPLAIN ANALYZE {query['sql']}")))


def report(options):
    from benchmarks.site import Site

    call_command("migrate", verbosity=0)
    connection.cursor().execute("CREATE TABLE IF NOT EXISTS seeded (key text)")
    sites = [Site(size) for size in (SMALL, options.traces)]
    names = sorted(set(options.areas) - {"commands"}, key=lambda name: (name == "rest", name))
    with loading(sites[0]):
        for site in sites:
            seeded = [seed(site, name) for name in names]
    print(f"| Page | {SMALL:,}: p50 | {options.traces:,}: p50 | p95 | Queries |")
    print("|---|--:|--:|--:|--:|")
    for area in seeded:
        small, large = (area.pages(site) for site in sites)
        gc.freeze()  # as the web server does
        for name in (name for name in small if options.only.lower() in name.lower()):
            before, _, few = measure(sites[0], small[name], SMALL_VISITS, options)
            *after, many = measure(sites[1], large[name], options.visits, options)
            cells = [f"{ms:,.0f} ms" for ms in (before, *after)]
            cells[-1] = f"**{cells[-1]}**" if after[-1] > TARGET_MS else cells[-1]
            counts = len(few) if len(few) == len(many) else f"{len(few)} → {len(many)}"
            print(f"| {name} | {' | '.join(cells)} | {counts} |", flush=True)
            if options.explain:
                explain(sites[-1], many)
    if "commands" in options.areas:
        commands.report()


def main():
    names = [*(module.name for module in pkgutil.iter_modules(areas.__path__)), "commands"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--areas", nargs="+", choices=names, default=names)
    parser.add_argument("--only", default="", metavar="TEXT", help="pages with this in their name")
    parser.add_argument("--traces", type=int, default=1_000_000)
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="keep and reuse the database")
    parser.add_argument("--visits", type=int, default=20, help="to each page, if there is time")
    parser.add_argument("--seconds", type=float, default=1.5, help="for each page at each size")
    parser.add_argument("--seed", type=int, default=0, help="of the visits' parameters")
    parser.add_argument("--explain", action="store_true", help="show the slowest queries' plans")
    options = parser.parse_args()
    with ExitStack() as stack:
        folder = options.keep or Path(stack.enter_context(TemporaryDirectory()))
        folder.mkdir(parents=True, exist_ok=True)
        database = PostgreSQL(folder.resolve(), max_connections=100).start()
        stack.callback(database.stop)
        keys = folder / "keys.json"  # what was encrypted must stay readable in a kept database
        if not keys.exists():
            keys.write_text(json.dumps(new_keys()))
        os.environ.update(json.loads(keys.read_text()), DATABASE_URL=database.url)
        os.environ.update(DJANGO_SETTINGS_MODULE="tests.settings", CELERY_BROKER_URL="memory://")
        django.setup()
        report(options)


if __name__ == "__main__":
    main()
