import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from flash_elmo.files.cache_folder import CACHE_VARIABLE


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        if self.path not in self.server.files:
            self.send_error(404)
            return
        body = self.server.files[self.path]
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[: len(body) // 2] if self.path in self.server.broken else body)

    def log_message(self, *_):
        pass


class Server(HTTPServer):
    """Serves `files` on loopback, and hangs up half-way through the paths in `broken`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.files, self.broken, self.requests = {}, set(), []

    def server_bind(self):
        self.socket.bind(self.server_address)  # without the base class's look-up of a host name

    def url(self, path):
        return f"http://127.0.0.1:{self.socket.getsockname()[1]}{path}"

    def offer(self, path, body):
        self.files[path] = body
        return self.url(path)


@pytest.fixture(autouse=True)
def download_cache(tmp_path, monkeypatch):
    monkeypatch.setenv(CACHE_VARIABLE, str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with Server() as server:
        thread = threading.Thread(target=server.serve_forever, args=[0.01])
        thread.start()
        yield server
        server.shutdown()
        thread.join()
