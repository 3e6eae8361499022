"""Installs outside the checkout. The Dockerfile's and Compose's commands run with no container."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import psycopg
import pytest
import yaml
from playwright.sync_api import expect

from benchmarks.cluster import Process, environment, services
from tests.support.deployment import follow, prepare_jobs, run_job
from tests.support.server import ROOT, Server, wait_for

pytestmark = pytest.mark.production

DOCKERFILE = (ROOT / "Dockerfile").read_text()
SERVICES = yaml.safe_load((ROOT / "compose.yaml").read_text())["services"]


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """What .dockerignore lets into the image."""
    folder = tmp_path_factory.mktemp("source")
    for name in re.findall(r"^!(.+)", (ROOT / ".dockerignore").read_text(), re.M):
        if (ROOT / name).is_dir():
            shutil.copytree(
                ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__")
            )
        else:
            shutil.copy(ROOT / name, folder)
    return folder


@pytest.fixture(scope="module")
def image(source, tmp_path_factory):
    """The virtual environment that the Dockerfile makes."""
    venv = tmp_path_factory.mktemp("image")
    [install] = re.findall(r"^RUN (.*pip.*)", DOCKERFILE, re.M)
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    run("sh", "-c", install, cwd=source, env=os.environ | {"VENV": str(venv), "PATH": path})
    return venv


@pytest.mark.parametrize("kind", ["wheel", "git"])
def test_an_install_runs_a_job(kind, source, image, tmp_path, provider, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    if kind == "wheel":
        run(image / "bin/pip", "wheel", "--no-deps", source)
        [target] = tmp_path.glob("*.whl")
    else:
        target = f"git+{ROOT.as_uri()}"
    venv = tmp_path / "venv"
    run(sys.executable, "-m", "venv", "--without-pip", venv)
    run(image / "bin/pip", "--python", venv, "install", "--no-deps", target)
    # The dependencies come from the image, which has installed them once.
    [packages], [dependencies] = (each.glob("lib/*/site-packages") for each in (venv, image))
    (packages / "dependencies.pth").write_text(str(dependencies))
    assert str(packages) in run(venv / "bin/python", "-c", "import apps; print(apps)")
    server = Server(tmp_path, {}, program=[venv / "bin/optimizer"])
    request.addfinalizer(server.kill)

    prepare_jobs(server.start(), provider)

    run_job(server, provider)
    stylesheet = re.search(
        r'stylesheet" href="(.+?)"', server.request("GET", "/sign-in/")[1].decode()
    )
    assert server.request("GET", stylesheet[1])[0] == 200


@pytest.fixture
def compose(image, tmp_path, monkeypatch, request):
    """Compose's services, with addresses on this machine in place of the containers'."""
    monkeypatch.chdir(tmp_path)
    server = Server(tmp_path, {}, program=[image / "bin/optimizer"])
    with services() as (database, broker):
        server.env |= dict(line.split("=", 1) for line in server.command("make_keys").split())
        server.env |= SERVICES["web"]["environment"] | environment(database, broker)
        server.env |= {
            "PATH": f"{image}/bin:{os.environ['PATH']}",
            "PORT": str(server.port),
            "OPTIMIZER_PUBLIC_URL": server.url,
            "OPTIMIZER_METRICS_TOKEN": "scraper",
        }
        run(*SERVICES["migrate"]["command"], env=server.env)
        server.services = {"postgres": database, "redis": broker}
        for name in ("web", "worker", "beat"):
            env = server.env | {"OPTIMIZER_DATA_DIR": str(tmp_path / name)}  # they share no files
            process = Process(SERVICES[name]["command"], tmp_path / f"{name}.log", env=env)
            request.addfinalizer(process.kill)
            server.services[name] = process.start()
        check = SERVICES["web"]["healthcheck"]["test"][1].replace("$$", "$")
        quietly = {"shell": True, "env": server.env, "stderr": subprocess.DEVNULL}
        wait_for(lambda: subprocess.call(check, **quietly) == 0)
        yield server


def test_the_compose_file_gives_a_deployment_that_says_how_it_is(compose, provider, page, tmp_path):
    assert re.findall(r"^USER (.+)", DOCKERFILE, re.M) == ["10001"]
    slug = prepare_jobs(compose, provider)
    run_job(compose, provider)

    link = follow("deployment.md", "The first user", compose.env, tmp_path)[0].split()[-1]
    page.goto(link)
    page.goto(f"{compose.url}/p/{slug}/traces/upload/")
    page.get_by_label("File", exact=True).set_input_files(tmp_path / "t.jsonl")
    page.get_by_role("button", name="Upload and preview").click()
    expect(page.get_by_role("button", name="Import 5 rows")).to_be_visible()
    expect(page.get_by_text("Tell whoever runs")).to_have_count(0)

    def metrics():
        return compose.request("GET", "/metrics", None, {"Authorization": "Bearer scraper"})[1]

    wait_for(lambda: b'state="success",task="apps.jobs.tasks.run_job"}' in metrics())

    assert compose.services["worker"].stop() == 0
    wait_for(lambda: page.reload() and page.get_by_text("No worker is running").count())

    compose.services["redis"].kill()
    assert b"optimizer_broker_up 0" in metrics()
    assert json.loads(compose.request("GET", "/readyz")[1])["broker"] is False
    assert compose.request("GET", "/healthz")[0] == 200
    compose.services["postgres"].stop()
    assert compose.request("GET", "/healthz")[0] == 503
    assert metrics() == b"The database is away."
    assert page.goto(link).status == 503

    logs = "".join((tmp_path / f"{name}.log").read_text() for name in ("web", "worker", "beat"))
    assert {"INFO", "WARNING"} <= {json.loads(line)["level"] for line in logs.splitlines()}
    for private in [link.split("/")[-2], compose.key, "sk-private", "Q0 "]:
        assert private not in logs


def test_composes_postgresql_logs_no_row():
    with services() as (database, _):
        database.stop()
        database.command += SERVICES["postgres"]["command"][1:]
        database.start().sql("CREATE TABLE notes (text text UNIQUE)")

        with pytest.raises(psycopg.IntegrityError):
            database.sql("INSERT INTO notes VALUES ('private'), ('private')")

        log = database.log.read_text()
        assert "duplicate key" in log and "private" not in log
