import pytest

from flash_elmo.formats.inputs import Input


@pytest.fixture
def source(tmp_path):
    """Makes a file of this name and text, and gives its `Input`."""

    def source(name, text, **options):
        (tmp_path / name).write_bytes(text.encode())
        return Input(tmp_path / name, **options)

    return source
