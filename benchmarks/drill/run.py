"""One drill: start a deployment, feed it under faults, let it settle, and check it."""

import random
import subprocess
import sys
import threading
import time
from collections import defaultdict
from concurrent.futures import Future
from dataclasses import dataclass, field

from benchmarks.cluster import cluster
from benchmarks.drill import checks
from benchmarks.drill.client import Client
from benchmarks.drill.faults import TRACKS, Faults, until
from benchmarks.drill.provider import Provider
from benchmarks.drill.workload import Workload
from tests.support.server import MANAGE

WORKERS = 3
CONCURRENCY = 1000  # more than one worker takes on, so that several share a job
LATENCY_SECONDS = 0.2
# Shorter than the defaults, so that a hang or a frozen transaction takes seconds of the drill.
SETTINGS = {"OPTIMIZER_PROVIDER_TIMEOUT": "8", "OPTIMIZER_STALL_SECONDS": "10"}


@dataclass(frozen=True)
class Form:
    rounds: int  # of every fault
    results: int  # at least
    wave: int  # traces in a job
    pace: int  # traces sent in a second


FULL = Form(rounds=5, results=100_001, wave=500, pace=40)
SHORT = Form(rounds=1, results=1000, wave=30, pace=12)


@dataclass
class Outcome:
    workload: Workload
    provider: Provider
    hits: dict = field(default_factory=lambda: defaultdict(list))  # by fault, a count each time
    problems: dict = field(default_factory=dict)  # by check
    seconds: float = 0


def drill(folder, form, seed):
    started = time.monotonic()

    def say(text):
        print(f"{time.monotonic() - started:4.0f} s  {text}", file=sys.stderr, flush=True)

    with (
        Provider(seed, LATENCY_SECONDS) as provider,
        cluster(folder, workers=WORKERS, env=SETTINGS) as running,
    ):
        running.postgres.sql("UPDATE billing_plan SET allowance = %s", [checks.CREDITS])
        running.create_project("--trial-credits", checks.CREDITS)
        workload = Workload(Client(running.request), seed, form.wave)
        workload.set_up(provider.url, CONCURRENCY)
        faults = Faults(running, workload, provider, seed)
        outcome = Outcome(workload, provider)
        _work_under_faults(outcome, faults, form, seed, say)

        say("Settling")
        evidence = checks.Evidence(running.postgres.sql, workload, provider)
        _settle(evidence)
        say("Checking")
        outcome.problems = {name: list(check(evidence)) for name, check in checks.CHECKS.items()}
        outcome.problems["`check_ledger` passes"] = _check_ledger(running)
    outcome.seconds = time.monotonic() - started
    return outcome


def _work_under_faults(outcome, faults, form, seed, say):
    workload = outcome.workload

    def inject(track):
        chance = random.Random(seed)
        until("the first job is submitted", lambda: workload.jobs)
        for _ in range(form.rounds):
            for fault in chance.sample(list(track), len(track)):
                time.sleep(chance.uniform(0.2, 2))
                name, unit = track[fault]
                say(f"{name} …")
                outcome.hits[fault].append(hit := fault(faults))
                say(f"{name}: hit {hit} {unit}")

    def is_enough():
        return all(track.done() for track in tracks) and workload.results >= form.results

    def follow():
        while not feeding.done() or workload.unfinished or workload.ready:
            workload.note_finished()
            # One wave is kept back, for the faults that submit a job.
            while workload.submit(keep=0 if feeding.done() else 1):
                pass
            workload.rescore()
            workload.note_running()
            time.sleep(0.5)

    tracks = [_in_background(inject, track) for track in TRACKS]
    feeding = _in_background(workload.feed, form.pace, is_enough)
    following = _in_background(follow)
    while not feeding.done():
        for each in [*tracks, following]:
            if each.done():
                each.result()  # raises what went wrong
        time.sleep(0.2)
    for each in [*tracks, feeding]:
        each.result()
    until("every trace has finished", following.done)
    following.result()


def _in_background(function, *arguments):
    """On a daemon thread, unlike an executor's, so that a failed drill ends at once."""
    future = Future()

    def run():
        try:
            future.set_result(function(*arguments))
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def _settle(evidence, patience=120):
    """Wait for as long as the open work keeps changing. The checks name whatever is left."""
    before, changed_at = None, time.monotonic()
    while left := list(checks.nothing_is_stuck(evidence)):
        if left != before:
            before, changed_at = left, time.monotonic()
        elif time.monotonic() - changed_at > patience:
            return
        time.sleep(1)


def _check_ledger(running):
    command = [*MANAGE, "check_ledger"]
    done = subprocess.run(command, env=running.env, capture_output=True, text=True)
    return [done.stdout + done.stderr] if done.returncode else []
