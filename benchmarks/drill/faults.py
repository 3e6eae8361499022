"""The faults. Each waits until there is work for it to hit, and returns a count of what it hit."""

import json
import random
import signal
import time
import uuid
from collections import Counter
from contextlib import suppress

import psutil

from benchmarks.drill.client import NO_ANSWER

PATIENCE_SECONDS = 300
TRANSACTIONS = """
    SELECT wait_event_type FROM pg_stat_activity
    WHERE backend_xid IS NOT NULL AND client_port = ANY(%s)
"""


def until(what, condition, pause=0.02):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Waited {PATIENCE_SECONDS} s in vain until {what}.")
        time.sleep(pause)
    return result


def ports_of(process):
    ports = set()
    for member in process.family():
        with suppress(psutil.NoSuchProcess):
            ports.update(each.laddr.port for each in member.net_connections("tcp4"))
    return ports


class Faults:
    def __init__(self, cluster, workload, provider, seed):
        self.cluster, self.workload, self.provider = cluster, workload, provider
        self.client, self.chance = workload.client, random.Random(seed)

    def kill_worker(self):
        worker, calls = self._freeze_a_worker("a worker has calls in flight", self._calls_of)
        worker.restart()
        return len(calls)

    def freeze_worker(self):
        """It wakes with answers in hand for rows that another worker has taken."""
        worker, calls = self._freeze_a_worker("a worker has calls in flight", self._calls_of)
        made = {call: len(self.provider.served[call]) for call in calls}
        until(
            "a frozen worker's calls are taken over",
            lambda: any(len(self.provider.served[call]) > made[call] for call in made),
        )
        worker.thaw()
        return len(calls)

    def freeze_worker_in_transaction(self):
        worker, held = self._freeze_a_worker(
            "a transaction waits for its worker",
            lambda worker: self._locks(worker).count(("Client",)),
        )
        until("a frozen worker's locks are freed", lambda: not self._locks(worker), pause=0.5)
        worker.thaw()
        return held

    def crash_postgresql(self):
        postgres, calls = self.cluster.postgres, self._busy()
        refusals = self._refused_exports()
        postgres.stop_signal = signal.SIGQUIT  # immediate: it recovers from its log
        postgres.stop()
        until("an export is refused", lambda: self._refused_exports() > refusals)
        time.sleep(2)
        postgres.start()
        return calls

    def kill_web_server(self):
        def cut_off():
            self.cluster.web.freeze()
            time.sleep(0.1)  # an answer that had been sent has now been read
            return self.client.is_exporting or self.cluster.web.thaw()

        before = self.client.statuses["OTLP", NO_ANSWER]
        until("an export is under way", lambda: self.client.is_exporting and cut_off(), 0.002)
        self.cluster.web.kill()
        until("an export is cut off", lambda: self.client.statuses["OTLP", NO_ANSWER] > before)
        self.cluster.web.start()
        return 1

    def kill_beat(self):
        calls = self._busy()
        self.cluster.beat.restart()
        return calls

    def flush_redis(self):
        calls = self._busy()
        self.cluster.redis.flush()
        return calls

    def restart_redis(self):
        return self._without_redis(self.cluster.redis.kill, self.cluster.redis.start)

    def freeze_redis(self):
        return self._without_redis(self.cluster.redis.freeze, self.cluster.redis.thaw)

    def deliver_twice(self):
        """Copy every message, until some of jobs and some of evals have been copied."""
        redis, seen, copied = self.cluster.redis.client, set(), Counter()

        def copy_next():
            command, *arguments = monitor.next_command()["command"].split(" ", 2)
            if command == "LPUSH":
                message = json.loads(arguments[1])
                if (task := message["headers"]["id"]) not in seen:
                    seen.add(task)
                    message["properties"]["delivery_tag"] = str(uuid.uuid4())
                    redis.lpush(arguments[0], json.dumps(message))
                    copied[message["headers"]["task"].rpartition(".")[2]] += 1
            return copied["run_job"] and copied["run_eval"] + copied["run_rescore"]

        with redis.monitor() as monitor:
            until("tasks of jobs and evals are queued", copy_next, pause=0)
        return copied.total()

    def provider_hangs(self):
        return self._misbehave("hang", 10)

    def provider_throttles(self):
        """For two seconds at most, since a caller that slows down would draw it out."""
        counts = self.provider.counts
        before = counts["throttle"]
        self.provider.misbehave("throttle", 30)
        until("a call is refused", lambda: counts["throttle"] > before)
        time.sleep(2)
        self.provider.next = []
        return counts["throttle"] - before

    def provider_sends_rubbish(self):
        return self._misbehave("rubbish", 35)

    def _misbehave(self, mood, calls):
        self.provider.misbehave(mood, calls)
        until("the provider is called", lambda: not self.provider.next)
        return calls

    def _without_redis(self, take_away, bring_back):
        """A job is submitted meanwhile, which queues a task."""
        until("a wave of traces has finished", lambda: self.workload.ready)
        with self.workload.submitting:
            calls = self._busy()
            take_away()
            self.workload.submit()
        time.sleep(1)
        bring_back()
        return calls

    def _busy(self):
        return until("calls are in flight", lambda: len(self.provider.in_flight))

    def _refused_exports(self):
        return self.client.statuses["OTLP", 503] + self.client.statuses["OTLP", 500]

    def _calls_of(self, worker):
        flying, ports = dict(self.provider.in_flight), ports_of(worker)
        return [call for port, call in flying.items() if port in ports]

    def _locks(self, worker):
        time.sleep(0.05)  # for what it had sent to arrive
        return self.cluster.postgres.sql(TRANSACTIONS, [list(ports_of(worker))])

    def _freeze_a_worker(self, what, look):
        """Stop a worker in which `look` finds something, and still does once it has stopped."""

        def catch():
            if not look(worker := self.chance.choice(self.cluster.workers)):
                return None
            worker.freeze()
            return (worker, found) if (found := look(worker)) else worker.thaw()

        return until(what, catch)


CALLS = "calls in flight"
# Two tracks run side by side, so faults overlap. Each entry names a fault and what it counts.
TRACKS = [
    {
        Faults.kill_worker: ("`kill -9` of a worker", f"of its {CALLS}"),
        Faults.freeze_worker: ("A worker frozen past its lease", f"of its {CALLS}"),
        Faults.freeze_worker_in_transaction: ("A worker frozen with row locks", "transactions"),
        Faults.crash_postgresql: ("PostgreSQL stopped in immediate mode", CALLS),
    },
    {
        Faults.kill_web_server: ("`kill -9` of the web server", "exports under way"),
        Faults.kill_beat: ("`kill -9` of beat", CALLS),
        Faults.flush_redis: ("Redis flushed", CALLS),
        Faults.restart_redis: ("`kill -9` of Redis", CALLS),
        Faults.freeze_redis: ("Redis frozen", CALLS),
        Faults.deliver_twice: ("Tasks delivered twice", "messages"),
        Faults.provider_hangs: ("The provider hangs", "calls"),
        Faults.provider_throttles: ("The provider throttles", "calls"),
        Faults.provider_sends_rubbish: ("The provider sends rubbish", "calls"),
    },
]
