"""Time a whole job: `python -m benchmarks.replay [--traces N] [--latency-ms N]`.

Traces with 1 KB of input and of output are judged, replayed on 3 models and judged again, through
the real server against a stand-in provider. With DATABASE_URL and CELERY_BROKER_URL set, it uses
those servers.
"""

import argparse
import json
import random
import statistics
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from benchmarks.ingest import WORDS, cpu_seconds
from tests.support.data import write_jsonl
from tests.support.server import Server, isolated_server, wait_for

MODELS = ["model-a", "model-b", "model-c"]


@contextmanager
def stand_in(folder, *options):
    stub = Server(folder, {})
    script = Path(__file__).with_name("stub_provider.py")
    command = [sys.executable, script, "--port", str(stub.port), *map(str, options)]
    stub.process = subprocess.Popen(command, stdout=subprocess.DEVNULL, start_new_session=True)

    def stats():
        with suppress(OSError):
            return json.loads(stub.request("GET", "/stats")[1])

    try:
        wait_for(stats)
        yield f"{stub.url}/v1", stats
    finally:
        stub.kill()


def add_project(server, traces, jobs=1):
    """One with traces, and the credits for so many jobs on them."""
    chance = random.Random(0)

    def text(label):
        return " ".join([label, *chance.choices(WORDS, k=256)])[:1024]

    fixed = {"agent": "bench", "model": "gpt-4o"}
    rows = (
        {"id": n, "input": text(f"Q{n}"), "output": text(f"A{n}")} | fixed for n in range(traces)
    )
    slug = server.create_project("--org", f"Of {traces}", "--trial-credits", 7 * traces * jobs)
    server.command("import_traces", "--project", slug, write_jsonl(server.folder / "t.jsonl", rows))


def add_connection(server, base_url, **connection):
    """Returns a job's request."""
    prices = {model: {"input": 1, "output": 4} for model in [*MODELS, "judge"]}
    connection |= {"name": "stub", "base_url": base_url, "api_key": "x", "prices": prices}
    server.api("POST", "/connections", connection)
    return {
        "agent": "bench",
        "baseline_model": "gpt-4o",
        "comparison_models": [{"connection": "stub", "model": model} for model in MODELS],
        "judge": {"connection": "stub", "model": "judge"},
        "template": "correctness",
    }


def prepare(server, traces, base_url, **connection):
    """Start the server on a project with traces and a connection, and return a job's request."""
    add_project(server, traces)
    body = add_connection(server.start(), base_url, **connection)
    time.sleep(3)  # lets the server end its start-up work
    return body


def largest_mb(server):
    """The memory of its largest process. A cluster has no one process to ask."""
    family = psutil.Process(server.process.pid).children(recursive=True) if server.process else []
    return max((each.memory_info().rss for each in family), default=0) / 2**20


def run_job(server, body):
    """The finished job, the seconds that its submit took, and the largest process's peak in MB."""
    peak, started = 0, time.monotonic()
    balance = server.api("GET", "/usage")["credits"]["balance"]
    job = server.api("POST", "/jobs", body)
    submit_seconds = time.monotonic() - started
    while server.api("GET", "/jobs")["items"][0]["state"] == "running":
        peak = max(peak, largest_mb(server))
        time.sleep(0.25)
    job = server.api("GET", f"/jobs/{job['id']}")
    assert [model["scored"] for model in job["models"]] == [job["n"]] * 4, job
    assert job["credits_used"] == 7 * job["n"]
    assert server.api("GET", "/usage")["credits"]["balance"] == balance - job["credits_used"]
    return job, submit_seconds, peak


def measure(server, options):
    with stand_in(server.folder, "--latency-ms", options.latency_ms) as (url, stats):
        body = prepare(server, options.traces, url, max_concurrency=options.concurrency)
        cpu = cpu_seconds(server)
        job, submit_seconds, peak_mb = run_job(server, body)
        seen = stats()
    calls = 7 * options.traces
    assert seen["calls"] == calls and seen["peak_concurrency"] <= options.concurrency, seen
    created, stored = (
        datetime.fromisoformat(job[f"{x}_at"]).timestamp() for x in ("created", "finished")
    )
    return {
        # As the peers are timed, but up to the last stored result instead of the last response.
        "calls_per_s": calls / (stored - seen["first_call_at"]),
        "calls_per_s_from_submit": calls / (stored - created),
        "submit_s": submit_seconds,
        "cpu_ms_per_call": 1000 * (cpu_seconds(server) - cpu) / calls,
        "replay_latency_ms": job["models"][1]["latency_ms"],
        "peak_rss_mb": peak_mb,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--traces", type=int, default=500)
    parser.add_argument("--latency-ms", type=float, default=500)
    parser.add_argument("--concurrency", type=int, default=256)
    parser.add_argument("--runs", type=int, default=3, help="the figures are medians")
    options = parser.parse_args()
    runs = []
    for _ in range(options.runs):
        with TemporaryDirectory() as folder, isolated_server(Path(folder)) as server:
            runs.append(measure(server, options))
    print(
        json.dumps(
            {name: round(statistics.median(run[name] for run in runs), 2) for name in runs[0]}
        )
    )


if __name__ == "__main__":
    main()
