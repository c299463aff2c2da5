"""Serve the MLflow interface, on this computer only."""

import os
import socket
import subprocess
import sys
import time
import webbrowser

from sparseloom.core.errors import InputError
from sparseloom.pipeline.tracking.destination import Destination, runs_page
from sparseloom.pipeline.tracking.publisher import Publisher, reporting_failures

HOST = "127.0.0.1"


def _listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def _open(server: str, publisher: Publisher, browser: bool) -> None:
    page = server if publisher.is_deleted else runs_page(server, publisher.experiment_id)
    print(f"MLflow is at {page}", flush=True)
    if browser:
        webbrowser.open(page)


def serve(destination: Destination, port: int, browser: bool) -> int:
    if not destination.is_server and _listening(port):
        raise InputError(f"port {port} is in use: choose another with --port")
    with reporting_failures(destination):
        publisher = Publisher(destination)
        if publisher.is_new:
            publisher.publish_stored()
        if not publisher.is_deleted:
            publisher.save_view()
    if destination.is_server:
        _open(destination.shown, publisher, browser)
        return 0
    # One worker and no job runner: MLflow's default is 16 processes and 3.4 GB.
    environment = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "MLFLOW_BACKEND_STORE_URI": destination.uri}
    options = ["--host", HOST, "--port", str(port), "--workers", "1", "--uvicorn-opts", "--log-level warning"]
    with subprocess.Popen([sys.executable, "-m", "mlflow", "server", *options], env=os.environ | environment) as server:
        while server.poll() is None and not _listening(port):
            time.sleep(0.2)
        if server.poll() is None:
            _open(f"http://{HOST}:{port}", publisher, browser)
        return server.wait()
