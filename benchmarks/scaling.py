"""How jobs and evals scale: `python -m benchmarks.scaling [workers|neighbours|tenfold]...`.

workers     A job and a re-score on one worker and on two, each limited to 64 calls at 500 ms.
neighbours  A job of 10 traces, and live walks, while far larger work runs on the same worker.
tenfold     A job and a re-score at two sizes, with a provider that answers at once.

The first runs on a PostgreSQL and a Redis of its own. The others use the embedded server, on SQLite
unless DATABASE_URL and CELERY_BROKER_URL are set.
"""

import argparse
import statistics
import time
import uuid
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.cluster import cluster
from benchmarks.evals import UNCAPPED, add_eval
from benchmarks.replay import add_connection, add_project, largest_mb, prepare, run_job, stand_in
from tests.support.otlp_bodies import JSON, as_json, chat, span
from tests.support.server import isolated_server, wait_for

WORKER_CALLS = 64


@contextmanager
def embedded(latency_ms):
    with (
        TemporaryDirectory() as folder,
        isolated_server(Path(folder)) as server,
        stand_in(server.folder, "--latency-ms", latency_ms) as (url, stats),
    ):
        yield server, url, stats


def timed_job(server, body):
    """Seconds from the submit until the verdict has been read, and the peak in MB."""
    started = time.monotonic()
    *_, peak = run_job(server, body)
    return time.monotonic() - started, peak


def rescore_of(server, path):
    return server.api("GET", f"{path}/rescores")["items"][0]


def timed_rescore(server, traces):
    server.command("shell", "-c", UNCAPPED)
    started, peak = time.monotonic(), 0
    path = add_eval(server, "judge", uuid.uuid4().hex)
    while rescore_of(server, path)["state"] == "running":
        peak = max(peak, largest_mb(server))
        time.sleep(0.25)
    seconds = time.monotonic() - started
    shown = server.api("GET", path)
    assert shown["walks"]["passed"] + shown["walks"]["failed"] == shown["units"] == traces, shown
    return seconds, peak


def workers(options):
    traces, env, seconds = 5000, {"OPTIMIZER_WORKER_CALLS": str(WORKER_CALLS)}, []
    with (
        TemporaryDirectory() as folder,
        cluster(folder, env=env) as server,
        stand_in(server.folder, "--latency-ms", 500) as (url, stats),
    ):
        add_project(server, traces)
        body = add_connection(server, url, max_concurrency=1024) | {"sampling": 0.15}
        for count in (1, 2):
            if count > len(server.workers):
                server.add_worker()
                time.sleep(10)  # its processes start
            seconds.append((timed_job(server, body)[0], timed_rescore(server, traces)[0]))
            assert stats()["peak_concurrency"] == count * WORKER_CALLS, stats()
        calls = {"job": 7 * traces * 15 // 100, "re-score": traces}
        assert stats()["calls"] == 2 * sum(calls.values()), stats()
        server.command("check_ledger")
    for (name, count), one, two in zip(calls.items(), *seconds, strict=True):
        rates = f"{count / two:.0f} calls a second against {count / one:.0f}"
        yield f"Two workers against one, {name} of {count:,} calls", f"{one / two:.2f}×: {rates}"


def live_seconds(server, path):
    """From sending a finished trace until it is judged: the median and the longest of ten."""
    seconds = []
    for _ in range(10):
        before, started = server.api("GET", path)["units"], time.monotonic()
        body = as_json(span(1, chat(), traceId=uuid.uuid4().hex))
        assert server.request("POST", "/v1/traces", body, {"Content-Type": JSON})[0] == 200
        wait_for(lambda before=before: server.api("GET", path)["units"] > before)
        seconds.append(time.monotonic() - started)
    return f"median {statistics.median(seconds):.1f} s, longest {max(seconds):.1f} s"


def neighbours(options):
    with embedded(500) as (server, url, _):
        add_project(server, 10, jobs=3)
        small_key = server.key
        body, large_key = prepare(server, options.large, url, max_concurrency=1024), server.key
        started = time.monotonic()
        large = f"/jobs/{server.api('POST', '/jobs', body)['id']}"
        yield f"Submit of {options.large:,} traces", f"{time.monotonic() - started:.1f} s"
        server.key = small_key
        add_connection(server, url)
        seconds = []
        for _ in range(3):
            seconds.append(timed_job(server, body)[0])
            time.sleep(5)
        server.key = large_key
        assert server.api("GET", "/jobs")["items"][0]["state"] == "running"
        yield "Job of 10 traces in another project meanwhile", f"longest {max(seconds):.1f} s"
        server.api("DELETE", large)

        server.command("shell", "-c", UNCAPPED)
        live = add_eval(server, "judge", "live", runs_on="new")
        yield "Live trace until judged", live_seconds(server, live)
        history = add_eval(server, "judge", "history")
        wait_for(lambda: rescore_of(server, history)["done"])
        yield "The same, during a re-score on its connection", live_seconds(server, live)
        assert rescore_of(server, history)["state"] == "running"


def tenfold(options):
    def job(traces):
        with embedded(0) as (server, url, _):
            return timed_job(server, prepare(server, traces, url, max_concurrency=256))

    def rescore(traces):
        with embedded(0) as (server, url, _):
            prepare(server, traces, url, max_concurrency=256)
            return timed_rescore(server, traces)

    for name, run, size in [("Job", job, options.job), ("Re-score", rescore, options.rescore)]:
        (seconds, mb), (more_seconds, more_mb) = run(size), run(10 * size)
        times = f"{more_seconds / seconds:.1f}×: {more_seconds:.0f} s against {seconds:.1f}"
        yield (
            f"{name} of {10 * size:,} traces against {size:,}",
            f"{times}; {more_mb:.0f} MB against {mb:.0f}",
        )


def main():
    parts = {part.__name__: part for part in (workers, neighbours, tenfold)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--large", type=int, default=100_000, help="the neighbour's traces")
    parser.add_argument("--job", type=int, default=2000, help="the smaller job's traces")
    parser.add_argument("--rescore", type=int, default=5000, help="the smaller re-score's")
    options = parser.parse_args()
    print("| Work | Result |\n|---|---|")
    for name in options.parts:
        for row in parts[name](options):
            print("| {} | {} |".format(*row), flush=True)


if __name__ == "__main__":
    main()
