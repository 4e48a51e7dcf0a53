"""examples/serve.py, and a model under real web servers, on the loopback address."""

import json
import runpy
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import uvicorn
from pydantic import ValidationError

from bench.serving.servers import EXAMPLES, Server, serving
from flash_elmo import load
from tests.command import on_linux
from tests.helpers import TEXT, assert_close

WSGI = """
import json, os, flash_elmo
model = flash_elmo.load(os.environ["ELMO_MODEL"])
model.embed([["warm"]])

def app(environ, start_response):
    sentences = json.loads(environ["wsgi.input"].read())["sentences"]
    means = model.embed(sentences, "average", "mean")
    start_response("200 OK", [])
    return [json.dumps(means.tolist()).encode()]
"""


@pytest.fixture(scope="module")
def example(odd_folder):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ELMO_MODEL", str(odd_folder))
        return runpy.run_path(str(EXAMPLES / "serve.py"))


@pytest.fixture(scope="module")
def server(example):
    running = uvicorn.Server(uvicorn.Config(example["app"], log_level="error"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=running.run, args=[[listener]])
        thread.start()
        yield Server(listener.getsockname(), 0)
        running.should_exit = True
        thread.join()


def assert_clients_get_their_own_vectors(server, model, bad=(), rounds=4):
    wanted = model.embed(TEXT, "average", "mean").tolist()
    requests = [*({"sentences": [sentence]} for sentence in TEXT), *bad] * rounds
    with ThreadPoolExecutor(32) as pool:
        found = list(pool.map(lambda body: server.ask("/embed", body), requests))
    assert [json.loads(x)[0] for status, x in found if status == 200] == wanted * rounds


def test_many_clients_get_their_own_vectors_beside_bad_requests(server, odd_folder):
    bad = [{"sentences": x} for x in (["text"], [[]], [["a"] * 10_001])]
    assert_clients_get_their_own_vectors(server, load(odd_folder), bad)


def test_raw_text(server, odd_folder):
    status, answer = server.ask("/embed", {"texts": ["A cat, again.", " It's\r\nhere "]})
    layers = load(odd_folder).embed([["A", "cat", ",", "again", "."], ["It", "'s", "here"]])
    assert status == 200
    assert_close(json.loads(answer), [x.mean(axis=(0, 1)).tolist() for x in layers])


def test_the_language_of_raw_text(server, odd_folder):
    _, answer = server.ask("/embed", {"texts": ["L'eau"], "language": "fr-CA"})
    wanted = load(odd_folder).embed([["L'", "eau"]], "average", "mean")
    assert_close(json.loads(answer), wanted.tolist())


def test_health(server):
    assert server.ask("/health") == (200, b'{"status":"ok"}')


BAD = {
    "NaN": (b'{"sentences": [[NaN]]}', 422, "sentences.0.0: Input should be a valid string"),
    "numbers": ({"sentences": [[1] * 100_000]}, 422, "sentences.0.0"),
    "numbers as sentences": ({"sentences": [1] * 100_000}, 422, "sentences.0"),
    "tokens as a text": ({"texts": [["a"]]}, 422, "texts.0"),
    "half a character": (b'{"texts": ["\\ud800"]}', 422, "texts.0"),
    "no JSON": (b"A cat", 422, "JSON decode error"),
    "no object": (b"[[NaN]]", 422, "valid dictionary"),
    "no UTF-8": (b'{"texts": ["\xe9"]}', 400, "parsing the body"),
    "deep lists": (b"[" * 100_000, 400, "parsing the body"),
    "no language": ({"texts": ["a"], "language": "zz"}, 422, "not a known language"),
    "a language for tokens": ({"sentences": [["a"]], "language": "fr"}, 422, "need none"),
    "another field": ({"texts": ["a"], "lang": "fr"}, 422, "lang: Extra inputs"),
    "neither": ({}, 422, "Send either"),
    "both": ({"sentences": [["a"]], "texts": ["a"]}, 422, "Send either"),
    "an empty sentence": ({"sentences": [["a"], []]}, 422, "no tokens"),
    "a blank text": ({"texts": [" \n"]}, 422, "no tokens"),
    "many tokens": ({"sentences": [["a"] * 5001] * 2}, 413, "10,000 tokens"),
    "a long text": ({"texts": ["a" * 10_001]}, 413, "10,000 characters"),
    # These are no JSON either, so the status shows that they were not parsed.
    "many bytes": (b"x" * 1_000_001, 413, "Too Large"),
    "many chunks, with no length": ([b"x" * 100_001] * 10, 413, "Too Large"),
}


@pytest.mark.parametrize("name", BAD)
def test_a_bad_request_gets_a_short_answer(server, name):
    body, wanted, words = BAD[name]
    status, answer = server.ask("/embed", body)
    assert status == wanted and words in answer.decode() and len(answer) < 200


def test_checking_a_list_stops_at_its_first_fault(example):
    with pytest.raises(ValidationError, match=r"^2 validation errors"):
        example["Query"](sentences=[[1, 2, 3]] * 3, texts=[1, 2, 3])


@on_linux
@pytest.mark.slow
@pytest.mark.parametrize("command", ["uvicorn", "gunicorn -k asgi", "gunicorn -k asgi --preload"])
def test_several_workers(command, odd_folder):
    with serving(
        *command.split(), "serve:app", "--workers=2", ELMO_MODEL=str(odd_folder)
    ) as server:
        assert server.ask("/health")[0] == 200
        assert_clients_get_their_own_vectors(server, load(odd_folder), [b"[[NaN]]"])


@on_linux
@pytest.mark.slow
def test_gevents_workers_with_a_model_that_was_loaded_before_they_began(odd_folder, tmp_path):
    """It takes many overlapping calls in one worker for gevent to switch while a lock is held."""
    (tmp_path / "service.py").write_text(WSGI)
    flags = "service:app", "--worker-class=gevent", "--preload"
    with serving("gunicorn", *flags, folder=tmp_path, ELMO_MODEL=str(odd_folder)) as server:
        assert_clients_get_their_own_vectors(server, load(odd_folder), rounds=20)
