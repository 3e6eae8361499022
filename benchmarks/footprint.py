"""What an embedded install takes: `python -m benchmarks.footprint [--phoenix PYTHON]`.

It installs this checkout into a new virtual environment, unless `--python` names one, and starts
`optimizer serve` three times, each on an empty data folder. Memory is the PSS of all its processes,
20 seconds after the first page. Phoenix, if given, is measured in the same way.
"""

import argparse
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.request import ProxyHandler, build_opener

from benchmarks.cluster import Process
from tests.support.server import ROOT, free_port

IDLE_SECONDS = 20
# Phoenix opens its gRPC port on every interface, and has no setting for that.
PHOENIX = """
from phoenix.server.grpc_server import GrpcServer
start = GrpcServer.__init__
GrpcServer.__init__ = lambda *args, **kwargs: start(*args, **kwargs | {"disabled": True})
from phoenix.server.main import main
main()
"""


def optimizer(python, folder, port):
    return [python.with_name("optimizer"), "serve", "--port", port], {"OPTIMIZER_DATA_DIR": folder}


def phoenix(python, folder, port):
    return [python, "-c", PHOENIX, "serve"], {
        "PHOENIX_HOST": "127.0.0.1",
        "PHOENIX_PORT": str(port),
        "PHOENIX_WORKING_DIR": folder,
        "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false",
        "PHOENIX_TELEMETRY_ENABLED": "false",
        "AWS_EC2_METADATA_DISABLED": "true",
        "DO_NOT_TRACK": "1",
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        "NO_GCE_CHECK": "true",
    }


def install(venv):
    subprocess.run([sys.executable, "-m", "venv", venv], check=True)
    subprocess.run([venv / "bin/pip", "install", "--quiet", ROOT], check=True, stdout=sys.stderr)
    return venv / "bin/python"


def disk_mb(python):
    """As `du` counts it. pip has compiled the bytecode."""
    return int(subprocess.check_output(["du", "-sm", python.parents[1]]).split()[0])


def first_start(product, python):
    """Seconds to the first page, idle megabytes, and processes."""
    with TemporaryDirectory() as folder:
        command, env = product(python, folder, port := free_port())

        def shows_a_page():
            with build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}/") as response:
                return b"<html" in response.read().lower()

        env |= {"PATH": os.environ["PATH"], "HOME": folder}
        server = Process(command, Path(folder, "log"), shows_a_page, env=env, cwd=folder)
        began = time.monotonic()
        try:
            server.start()
            seconds = time.monotonic() - began
            time.sleep(IDLE_SECONDS)
            sizes = [process.memory_full_info().pss for process in server.family()]
        finally:
            server.kill()
    return seconds, sum(sizes) / 2**20, len(sizes)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", type=Path, help="of an environment with only Optimizer")
    parser.add_argument("--phoenix", type=Path, help="the Python of one with only arize-phoenix")
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    with TemporaryDirectory() as venv:
        products = {optimizer: options.python or install(Path(venv)), phoenix: options.phoenix}
        print("| | On disk | Idle memory | Processes | First page |\n|---|--:|--:|--:|--:|")
        for product, python in products.items():
            if python:
                runs = [first_start(product, python.absolute()) for _ in range(options.runs)]
                seconds, memory, processes = map(statistics.median, zip(*runs, strict=True))
                cells = f"{disk_mb(python)} MB | {memory:.0f} MB | {processes} | {seconds:.1f} s"
                print(f"| {product.__name__.title()} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
