from pathlib import Path

import pytest

from bench.idle import wait_for_idle_cores
from flash_elmo.checkpoints import seeded
from flash_elmo.checkpoints.sources import DEFAULT, files_of, read_model
from flash_elmo.diagnostics import measure
from flash_elmo.diagnostics.synthetic import synthetic_text
from flash_elmo.formats.text import read_sentences


def pytest_addoption(parser):
    parser.addoption("--text", type=Path, help="one tokenised sentence a line")
    parser.addoption(
        "--quick", action="store_true", help="the small shape, and a quarter of the text"
    )


def pytest_generate_tests(metafunc):
    if "shape" in metafunc.fixturenames:
        shapes = ["small"] if metafunc.config.getoption("quick") else ["original", "mini"]
        metafunc.parametrize("shape", shapes, scope="session")


def pytest_configure(config):
    config.addinivalue_line("markers", "shapes: the only models for this, unless --quick is given")


def pytest_collection_modifyitems(config, items):
    def is_wanted(item):
        marker = item.get_closest_marker("shapes")
        return (
            not marker or config.getoption("quick") or item.callspec.params["shape"] in marker.args
        )

    items[:] = filter(is_wanted, items)


def pytest_benchmark_update_machine_info(config, machine_info):
    path = config.getoption("text")
    machine_info["hardware"] = measure.hardware()
    machine_info["text"] = f"{path.resolve().parent.name}/{path.name}" if path else "synthetic text"


@pytest.fixture(scope="session")
def quick(pytestconfig):
    return pytestconfig.getoption("quick")


@pytest.fixture(scope="session")
def text(pytestconfig, quick):
    path = pytestconfig.getoption("text")
    sentences = list(filter(None, read_sentences(path))) if path else synthetic_text(2001)
    return sentences[::4] if quick else sentences


@pytest.fixture(scope="session")
def folder(shape, tmp_path_factory):
    if shape == "mini":
        yield files_of(DEFAULT)[0].parent
        return
    options, weights = seeded.write(tmp_path_factory.mktemp(shape), seeded.PUBLISHED[shape])
    yield options.parent
    weights.unlink()


@pytest.fixture(scope="session")
def weights(folder):
    return read_model(folder)


@pytest.fixture(autouse=True)
def idle_cores():
    wait_for_idle_cores()


@pytest.fixture
def timed(benchmark, shape):
    """Time a function, and record what the report needs to know about it."""

    def timed(function, rounds=1, **facts):
        benchmark.extra_info.update(shape=shape, **facts)
        return benchmark.pedantic(function, rounds=rounds)

    return timed


@pytest.fixture
def record(timed, benchmark):
    """Run a function that returns each row's label, style, target and values."""
    return lambda rows: benchmark.extra_info.update(rows=timed(rows, table="situations"))
