"""Time walks: `python -m benchmarks.evals [filter|python|judge|job]... [--traces N]`.

Each kind re-scores traces with 1 KB of input and of output through the real server. `job` is the
call rate that `judge` is held against. `filter --traces 50000` shows a re-score's memory.
"""

import argparse
import json
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import replay
from tests.support.server import isolated_server

YES_NO = {"yes": "pass", "no": "fail"}
STEPS = {
    "filter": {"conditions": [{"field": "agent", "op": "is", "value": "bench"}], "routes": YES_NO},
    "python": {"code": "def check(unit):\n    return 'A' in unit['output']", "routes": YES_NO},
    "judge": {
        "template": "correctness",
        "judge": {"connection": "stub", "model": "judge"},
        "routes": {"low": "fail", "high": "pass"},
    },
}
UNCAPPED = "from apps.billing.models import Period; Period.objects.update(allowance=None)"


def add_eval(server, kind, name, runs_on="existing"):
    """Returns its path. One that runs on existing traces begins with a re-score."""
    step = {"id": "step", "kind": kind} | STEPS[kind]
    made = server.api("POST", "/evals", {"name": name, "runs_on": runs_on, "steps": [step]})
    return f"/evals/{made['id']}"


def measure(server, kind, options):
    with replay.stand_in(server.folder, "--latency-ms", options.latency_ms) as (url, stats):
        replay.prepare(server, options.traces, url, max_concurrency=options.concurrency)
        server.command("shell", "-c", UNCAPPED)
        path = add_eval(server, kind, kind)
        started, memory = None, []
        while (rescore := server.api("GET", f"{path}/rescores")["items"][0])["state"] == "running":
            if not started and rescore["done"]:
                started = time.monotonic(), rescore["done"]
            if started:
                memory.append(replay.largest_mb(server))
            time.sleep(0.1)
        assert started, "Too few traces to time."
        rate = (options.traces - started[1]) / (time.monotonic() - started[0])
        if kind == "judge":  # from the first call, as a job is timed
            rate = options.traces / (time.time() - stats()["first_call_at"])
    shown = server.api("GET", path)
    assert shown["walks"]["passed"] + shown["walks"]["failed"] == options.traces, shown
    assert shown["units"] == server.api("GET", "/usage")["executions"]["evals"] == options.traces
    return {"walks_per_s": rate, "rss_mb_at_a_tenth": memory[len(memory) // 10]} | {
        "peak_rss_mb": max(memory)
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", default=[*STEPS, "job"])
    parser.add_argument("--traces", type=int, default=7000)
    parser.add_argument("--latency-ms", type=float, default=500)
    parser.add_argument("--concurrency", type=int, default=256)
    options = parser.parse_args()
    for kind in options.kinds:
        with TemporaryDirectory() as folder, isolated_server(Path(folder)) as server:
            if kind == "job":  # it makes seven calls for each trace
                fewer = argparse.Namespace(**vars(options) | {"traces": options.traces // 7})
                figures = replay.measure(server, fewer)
            else:
                figures = measure(server, kind, options)
        print(kind, json.dumps({name: round(value, 1) for name, value in figures.items()}))


if __name__ == "__main__":
    main()
