"""The commands that `benchmarks.pages` times after its pages, each with Python's start."""

import time
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import import_file
from tests.support.server import Server

BACKED_UP = 10_000


def _timed(name, work, *arguments):
    began = time.perf_counter()
    result = work(*arguments)
    print(f"| {name} | {time.perf_counter() - began:.1f} s |", flush=True)
    return result


def report():
    print("\n| Command | Time |\n|---|--:|")
    with TemporaryDirectory() as name:
        folder = Path(name)
        large = Server(folder / "large", {})
        _timed("`check_ledger`", large.command, "check_ledger")
        _timed("`create_project`", large.create_project)

        embedded, file = Server(folder, {}), folder / "traces.jsonl"
        del embedded.env["DATABASE_URL"]
        slug = _timed("`create_project`, making a SQLite database", embedded.create_project)
        import_file.write(file, BACKED_UP)
        arguments = ["import_traces", "--project", slug, file]
        _timed(f"`import_traces` of {BACKED_UP:,} into it", embedded.command, *arguments)
        _timed("`backup` of it", embedded.command, "backup", folder / "backup")
