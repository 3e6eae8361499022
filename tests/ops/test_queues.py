import threading

import pytest
from django.core.management import CommandError, call_command

from apps.home.management.commands.worker import queue_threads
from apps.home.processes import WEB_THREADS
from apps.traces import tasks
from optimizer_site import celery_app, queues
from tests.support.deployment import prepare_jobs, start_job
from tests.support.otlp_bodies import as_json, chat, span, trace_id
from tests.support.server import ROOT, wait_for


@pytest.fixture
def queue_of():
    celery_app.loader.import_default_modules()
    return {
        name: celery_app.amqp.router.route(task._get_exec_options(), name)["queue"].name
        for name, task in celery_app.tasks.items()
        if name.startswith("apps.")
    }


def test_every_task_goes_to_a_queue_that_has_a_worker(queue_of):
    assert set(queue_of.values()) == set(queues.THREADS)


def test_slow_tasks_are_apart(queue_of):
    slow = [
        "apps.jobs.tasks.run_job",
        "apps.evals.tasks.run_eval",
        "apps.traces.files.tasks.advance",
        "apps.integrations.tasks.deliver_risk_record",
        "apps.traces.retention.delete_expired",
        "apps.traces.tasks.finish_traces",
    ]

    assert len({queue_of[name] for name in slow}) == len(slow)
    assert queue_of["apps.billing.stripe.tasks.sweep"] == "deliveries"


def test_beats_tasks_exist_and_only_they_are_sweeps(queue_of, settings):
    sweeps = {name for name, queue in queue_of.items() if queue == "sweeps"}

    assert sweeps <= set(settings.BEAT_SECONDS) <= set(queue_of)


def test_a_slow_sweep_takes_one_thread(monkeypatch):
    began, may_end, runs = threading.Event(), threading.Event(), []

    def slow():
        runs.append(began.set())
        may_end.wait(10)

    monkeypatch.setattr(tasks, "finish_due_traces", slow)
    first = threading.Thread(target=tasks.finish_traces.apply)
    first.start()
    began.wait(10)
    tasks.finish_traces.apply()
    may_end.set()
    first.join()
    assert len(runs) == 1

    tasks.finish_traces.apply()
    assert len(runs) == 2


def test_three_workers_leave_room_within_postgresqls_100_connections():
    assert 3 * sum(queues.THREADS.values()) + WEB_THREADS <= 90


def test_the_docs_give_each_queues_threads():
    page = (ROOT / "docs/deployment.md").read_text()

    for queue, threads in queues.THREADS.items():
        assert f"| `{queue}` | {threads} |" in page


def test_a_worker_takes_a_choice_of_queues():
    assert queue_threads("sweeps, jobs=12") == {"sweeps": queues.THREADS["sweeps"], "jobs": 12}
    for wrong, reason in [("jbos", "the queues are sweeps"), ("jobs=0", "1 thread or more")]:
        with pytest.raises(CommandError, match=reason):
            call_command("worker", "--queues", wrong)


@pytest.mark.production
def test_traces_finish_while_jobs_take_all_their_threads(server, provider):
    prepare_jobs(server.start(), provider)
    provider.open.clear()
    for _ in range(20):
        start_job(server)
    wait_for(lambda: provider.in_flight)

    server.request(
        "POST", "/v1/traces", as_json(span(1, chat())), {"Content-Type": "application/json"}
    )

    # Sooner than a job's turn ends.
    wait_for(lambda: server.api("GET", f"/traces/{trace_id(1)}")["status"] == "ok", 15)
