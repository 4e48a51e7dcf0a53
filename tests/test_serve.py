"""examples/serve.py under load, on the loopback address."""

import json
import runpy
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection

import pytest
import uvicorn

from flash_elmo import load
from tests.helpers import ROOT, TEXT


@pytest.fixture
def post(odd_folder):
    app = runpy.run_path(str(ROOT / "examples/serve.py"))["make_app"](odd_folder)
    server = uvicorn.Server(uvicorn.Config(app, log_level="error"))

    def post(sentences):
        connection = HTTPConnection(*listener.getsockname(), timeout=60)
        body = json.dumps({"sentences": sentences})
        connection.request("POST", "/embed", body, {"Content-Type": "application/json"})
        with connection.getresponse() as response:
            answer = response.status, json.load(response)
        connection.close()
        return answer

    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        yield post
        server.should_exit = True
        thread.join()


def test_many_clients_get_their_own_vectors_beside_bad_requests(post, odd_folder):
    wanted = [(200, [x.mean(axis=(0, 1)).tolist()]) for x in load(odd_folder).embed(TEXT)]
    requests = [*([sentence] for sentence in TEXT), ["text"], [[]], [["a"] * 10_001]]
    with ThreadPoolExecutor(32) as pool:
        found = list(pool.map(post, requests * 4))
    assert [answer for answer in found if answer[0] == 200] == wanted * 4
    assert [status for status, _ in found if status != 200] == [422, 422, 413] * 4
