"""Starts a web server on the loopback address, and sends it requests."""

import json
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path
from typing import Any, NamedTuple

EXAMPLES = Path(__file__).parents[2] / "examples"
# Each is handed a socket that already listens, so a request waits until a worker is ready.
COMMANDS = {
    "gunicorn": ["gunicorn", "--bind=fd://{}", "--no-control-socket", "--timeout=300"],
    "uvicorn": ["uvicorn", "--fd={}", "--no-access-log", "--timeout-worker-healthcheck=300"],
}


class Server(NamedTuple):
    address: tuple[str, int]
    pid: int

    def ask(self, path: str, body: Any = None) -> tuple[int, bytes]:
        """The status and the answer. A dict is sent as JSON, and with no body this is a GET."""
        body = json.dumps(body).encode() if isinstance(body, dict) else body
        with closing(HTTPConnection(*self.address, timeout=120)) as connection:
            method, headers = (
                "GET" if body is None else "POST",
                {"Content-Type": "application/json"},
            )
            with suppress(ConnectionError):  # a server may answer before it has read everything
                connection.request(method, path, body, headers)
            response = connection.getresponse()
            return response.status, response.read()


@contextmanager
def serving(name: str, *arguments: str, folder: Path = EXAMPLES, **env: str) -> Iterator[Server]:
    """gunicorn or uvicorn, run in `folder` with these environment variables besides ours."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address, number = listener.getsockname(), listener.fileno()
        command = [sys.executable, "-m", *(part.format(number) for part in COMMANDS[name])]
        process = subprocess.Popen(
            [*command, "--log-level=warning", *arguments],
            cwd=folder,
            env=os.environ | env,
            pass_fds=[number],
            start_new_session=True,
        )
    try:
        yield Server(address, process.pid)
    finally:
        os.killpg(process.pid, signal.SIGKILL)  # with its workers, even one that hangs
        process.wait()
