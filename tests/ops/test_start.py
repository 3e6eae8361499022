import os
import subprocess

import pytest

from optimizer_site.secrets import check_keys, new_keys
from tests.support.deployment import follow
from tests.support.server import MANAGE, free_port


@pytest.fixture
def env(tmp_path):
    nowhere = f"127.0.0.1:{free_port()}"
    return new_keys() | {
        "PATH": os.environ["PATH"],
        "OPTIMIZER_DATA_DIR": str(tmp_path),
        "DATABASE_URL": f"postgresql://{nowhere}/optimizer",
        "CELERY_BROKER_URL": f"redis://{nowhere}/0",
        "OPTIMIZER_PUBLIC_URL": "https://optimizer.example.com",
    }


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("web", "OPTIMIZER_SECRET_KEY"),
        ("worker", "OPTIMIZER_ENCRYPTION_KEYS"),
        ("beat", "CELERY_BROKER_URL"),
    ],
)
def test_what_is_missing_stops_the_start_and_no_key_is_made(env, tmp_path, command, name):
    del env[name]

    done = subprocess.run([*MANAGE, command], env=env, capture_output=True, text=True, timeout=60)

    assert done.returncode == 1
    assert done.stderr.startswith(f"Optimizer cannot start in production:\n  {name} is not set.")
    assert list(tmp_path.iterdir()) == []


def test_weak_keys_are_named_but_not_shown():
    secret, encryption = new_keys().values()

    assert check_keys(secret, [encryption]) == []
    for weak in ["hunter2", "ab" * 40]:
        assert check_keys(weak, [encryption])[0].startswith("OPTIMIZER_SECRET_KEY is weak")
    for weak in ["hunter2", "é", "A" * 43 + "="]:
        faults = " ".join(check_keys(secret, [encryption, weak]))
        assert faults.startswith("OPTIMIZER_ENCRYPTION_KEYS takes") and weak not in faults


def test_check_deploy_is_clean(env, tmp_path):
    output, _ = follow("deployment.md", "HTTPS", env, tmp_path)

    assert output == "System check identified no issues (0 silenced)."
