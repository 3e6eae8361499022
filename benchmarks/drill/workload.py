"""Traces in waves. A live eval walks them all, each wave gets a job, and some get a re-score."""

import json
import random
import threading
import time
from collections import deque
from urllib.parse import urlencode

from benchmarks.drill import script

BATCH = 10  # traces in a request
USUAL_BACKLOG = 6  # waves
RESULTS_PER_TRACE = 2 * len(script.MODELS) + 2  # a job's replays and judgements, and a live walk


class Workload:
    def __init__(self, client, seed, wave_size):
        self.client, self.chance, self.wave_size = client, random.Random(seed), wave_size
        self.waves = {}  # the numbers of the traces that were acknowledged, by agent
        self.unfinished = deque()  # agents whose waves were sent, then
        self.ready = deque()  # have finished, then
        self.jobs, self.rescored = [], []  # have a job, and maybe a re-score
        self.running = 0  # jobs
        self.submitting = threading.RLock()

    @property
    def traces(self):
        return [trace for wave in self.waves.values() for trace in wave]

    @property
    def results(self):
        """How many replays, judgements and walks must come of what was sent."""
        return self.wave_size * (RESULTS_PER_TRACE * len(self.waves) + len(self.rescored))

    def set_up(self, provider_url, concurrency):
        connection = {"name": "drill", "base_url": provider_url, "api_key": "drill"}
        self.client.create("/connections", connection | {"max_concurrency": concurrency})
        for definition in script.evals():
            self.client.create("/evals", definition)
        ids = {each["name"]: each["id"] for each in self.client.get("/evals")["items"]}
        self.rescores = f"/evals/{ids[script.HISTORY]}/rescores"

    def send_wave(self, pause=lambda: None):
        """Children go ahead of their roots, as they end first, and some batches go twice."""
        agent, first = f"agent-{len(self.waves)}", 1 + self.wave_size * len(self.waves)
        wave, roots = range(first, first + self.wave_size), []
        for start in range(0, len(wave), BATCH):
            traces = [script.spans(trace, agent) for trace in wave[start : start + BATCH]]
            spans = roots + [child for _, children in traces for child in children]
            for _ in range(1 + (self.chance.random() < 0.1)):
                self.client.export(spans)
            roots = [root for root, _ in traces]
            pause()
        self.client.export(roots)
        self.waves[agent] = wave
        self.unfinished.append(agent)

    def note_finished(self):
        running = json.dumps([{"field": "status", "op": "is", "value": "running"}])

        def count(**query):
            query |= {"agent": self.unfinished[0], "limit": 1}
            return self.client.get(f"/traces?{urlencode(query)}")["count"]

        while self.unfinished and count() == self.wave_size and not count(filter=running):
            self.ready.append(self.unfinished.popleft())

    def submit(self, keep=0):
        """Start the oldest finished wave's job, unless only `keep` are left. Say if it did."""
        with self.submitting:
            if len(self.ready) <= keep:
                return False
            agent = self.ready.popleft()
            self.client.create("/jobs", script.job(agent), key=agent)
            self.jobs.append(agent)
            return True

    def rescore(self):
        """An eval takes one re-score at a time."""
        listed = self.client.get(self.rescores)["items"]
        waiting = [agent for agent in self.jobs if agent not in self.rescored]
        if waiting and not any(each["state"] == "running" for each in listed):
            self.client.create(
                self.rescores,
                {"filters": [{"field": "agent", "op": "is", "value": waiting[0]}]},
                exists=lambda: self.client.get(self.rescores)["count"] > len(self.rescored),
            )
            self.rescored.append(waiting[0])

    def note_running(self):
        self.running = sum(job["state"] == "running" for job in self.client.get("/jobs")["items"])

    def feed(self, traces_per_second, is_enough):
        """It slows down for a deployment that has fallen behind, but never stops."""
        due = time.monotonic()

        def pause():
            nonlocal due
            behind = max(1, (self.running + len(self.unfinished)) / USUAL_BACKLOG) ** 2
            due = max(due + min(4, behind * BATCH / traces_per_second), time.monotonic() - 5)
            time.sleep(max(0, due - time.monotonic()))

        while not is_enough():
            self.send_wave(pause)
