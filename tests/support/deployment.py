"""What the tests of a deployment do with any server: run a job, and follow the docs."""

import json
import re
import subprocess
import sys
from pathlib import Path

from tests.support.data import write_jsonl
from tests.support.server import ROOT, wait_for


def prepare_jobs(server, provider):
    """A project with five traces and a connection. Returns its slug."""
    slug = server.create_project("--trial-credits", 1000)
    rows = [
        {"id": f"t{n}", "agent": "chat", "model": "big", "input": f"Q{n} \0 \\ é\t", "output": "A"}
        for n in range(5)
    ]
    server.command("import_traces", "--project", slug, write_jsonl(server.folder / "t.jsonl", rows))
    connection = {"name": "main", "provider": "openai_compatible", "base_url": provider.url}
    server.api(
        "POST", "/connections", connection | {"api_key": "sk-private", "max_concurrency": 64}
    )
    return slug


def start_job(server):
    body = {
        "agent": "chat",
        "baseline_model": "big",
        "comparison_models": [{"connection": "main", "model": "gpt-4o-mini"}],
        "judge": {"connection": "main", "model": "judge"},
        "template": "helpfulness",
        "sampling": 1.0,
    }
    return f"/jobs/{server.api('POST', '/jobs', body)['id']}"


def run_job(server, provider):
    """Returns the job's path. It can succeed only if the stored provider key can be read."""
    url = start_job(server)
    job = wait_for(lambda: (job := server.api("GET", url))["state"] != "running" and job)
    assert (job["state"], job["credits_used"]) == ("completed", 15)
    assert provider.headers[-1]["Authorization"] == "Bearer sk-private"
    return url


def follow(page, heading, env, folder):
    """Run the commands under a heading of the docs. Returns their output and environment."""
    section = (ROOT / "docs" / page).read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]
    script = "".join(re.findall(r"```sh\n(.*?)```", section, re.S))
    assert script
    script += "python -c 'import json, os; print(json.dumps(dict(os.environ)))'"
    env = env | {"PATH": f"{Path(sys.executable).parent}:{env['PATH']}"}
    done = subprocess.run(
        ["bash", "-euc", script], env=env, cwd=folder, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    output, _, after = done.stdout.rstrip().rpartition("\n")
    return output, json.loads(after)
