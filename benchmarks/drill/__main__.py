"""The fault drill: `python -m benchmarks.drill [--short] [--seed N]`. See docs/fault-drill.md."""

import argparse
import shutil
import signal
import sys
from pathlib import Path
from tempfile import mkdtemp

from benchmarks.drill.faults import TRACKS
from benchmarks.drill.provider import PASSING
from benchmarks.drill.run import FULL, SHORT, drill


def table(head, rows):
    lines = [head, ["---"] * len(head), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines) + "\n"


def report(outcome):
    workload, provider, hits = outcome.workload, outcome.provider, outcome.hits
    calls, statuses = provider.counts.total(), workload.client.statuses
    faults = [
        (name, len(hits[fault]), f"{sum(hits[fault]):,} {unit}")
        for track in TRACKS
        for fault, (name, unit) in track.items()
    ]
    refused = [f"{n:,} {kind} ({status})" for (kind, status), n in statuses.items() if _bad(status)]
    figures = {
        "Faults": sum(map(len, hits.values())),
        "Traces": f"{len(workload.traces):,}",
        "Jobs, re-scores": f"{len(workload.jobs)}, {len(workload.rescored)}",
        "Results: replays, judgements and walks": f"{workload.results:,}",
        "Provider calls": f"{calls:,}",
        "Of those, failures that ask for a retry": f"{sum(provider.counts[k] for k in PASSING):,}",
        "Of those, repeated after an answer": f"{provider.repeated:,} "
        f"({provider.repeated / calls:.1%})",
        "Requests that the client sent again": ", ".join(sorted(refused)),
        "Time": f"{outcome.seconds:.0f} s",
    }
    verdicts = [(name, "; ".join(found) or "Holds") for name, found in outcome.problems.items()]
    return "\n".join(
        [
            table(["Fault", "Times", "It hit"], faults),
            table(["Figure", "Value"], figures.items()),
            table(["Check", "Result"], verdicts),
        ]
    )


def _bad(status):
    return status not in (200, 201)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--short", action="store_true", help="each fault once")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--keep-logs", action="store_true", help="also if all checks hold")
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, lambda *args: sys.exit(143))  # so that the servers are ended
    folder = Path(mkdtemp(prefix="optimizer-drill-"))
    print(f"The processes write their logs into {folder}", file=sys.stderr)
    outcome = drill(folder, SHORT if options.short else FULL, options.seed)
    print(report(outcome))
    if any(outcome.problems.values()):
        sys.exit("The drill failed.")
    if not options.keep_logs:
        shutil.rmtree(folder)


if __name__ == "__main__":
    main()
