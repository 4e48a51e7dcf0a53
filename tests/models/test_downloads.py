import pytest

from flash_elmo import Elmo
from tests.helpers import assert_identical


@pytest.fixture
def urls(server, odd):
    return [server.offer(f"/{path.name}", path.read_bytes()) for path in odd]


def test_elmo_takes_urls_and_downloads_each_once(server, urls, odd, capsys):
    for _ in range(2):
        assert_identical(Elmo(*urls, 1).state_dict(), Elmo(*odd, 1).state_dict())
    assert server.requests == ["/options.json", "/weights.hdf5"]
    assert "100%" in capsys.readouterr().err
