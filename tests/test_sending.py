import socket

from optimizer_site import sending
from tests.support.server import free_port, wait_for


def app_on(port, monkeypatch):
    monkeypatch.setenv("CELERY_BROKER_URL", f"redis://127.0.0.1:{port}/0")
    app = sending.Celery(set_as_current=False, fixups=[])
    app.conf.update(task_publish_retry=False, broker_transport_options={"max_retries": 0})
    return app


def test_a_broker_that_is_down_fails_no_sender(monkeypatch, caplog):
    app_on(free_port(), monkeypatch).send_task("run")

    wait_for(lambda: "run could not be queued" in caplog.text)


def test_a_silent_broker_holds_up_no_sender(monkeypatch, caplog):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        app = app_on(silent.getsockname()[1], monkeypatch)
        monkeypatch.setattr(sending, "WAIT_SECONDS", 0.01)
        app.send_task("first")
        with silent.accept()[0]:
            first = app.overdue
            monkeypatch.setattr(sending, "WAIT_SECONDS", 60)
            app.send_task("second")

            assert app.overdue is first and first.is_alive()

    wait_for(lambda: caplog.text.count("could not be queued") == 2)
