"""The embedder and its command when memory or disk is short. Each run has a process of its own."""

import sys

import pytest

from tests.compat.helpers import elmo_arguments, python
from tests.helpers import ROOT

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")]

PRELUDE = """
import re, sys
from flash_elmo import ElmoEmbedder

def kilobytes(field):
    return int(re.search(field + r":\\s*(\\d+)", open("/proc/self/status").read())[1])
"""

LONG_BATCH = """
if sys.argv[1] == "ours":
    embed = ElmoEmbedder(*sys.argv[2:], cache_mb=1).embed_batch
else:
    from flash_elmo.diagnostics import allennlp_import
    from tests.compat.helpers import allennlp_embedder
    embed = allennlp_embedder(allennlp_import.load(), sys.argv[2:])
embed([["warm"]])
before = kilobytes("VmRSS")
vectors = embed([[f"{i}.{j}" for j in range(900)] for i in range(32)])
assert [x.shape[1] for x in vectors] == [900] * 32
print(kilobytes("VmHWM") - before)
"""

MANY_CALLS = """
embedder = ElmoEmbedder(*sys.argv[1:], cache_mb=1)
for call in range(1, 1001):
    embedder.embed_batch([[f"{call}.{i}.{j}" for j in range(call % 40)] for i in range(8)])
    if call in (300, 1000):
        print(kilobytes("VmRSS"))
"""

FULL_DISK = """
import resource
from flash_elmo.cli import main
resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))
sys.exit(main(sys.argv[1:]))
"""


def test_32_sentences_of_900_tokens_take_less_memory_than_in_allennlp(allennlp, odd, tmp_path):
    ours, theirs = (
        int(python("-c", PRELUDE + LONG_BATCH, who, *odd, cwd=tmp_path, path=[ROOT]).stdout)
        for who in ("ours", "theirs")
    )
    assert ours < theirs / 2


def test_1000_calls_of_new_tokens_level_off(odd, tmp_path):
    early, late = map(int, python("-c", PRELUDE + MANY_CALLS, *odd, cwd=tmp_path).stdout.split())
    assert late - early < 5_000  # keeping the 109,000 later words' vectors would take 8 MB


def test_a_full_disk_gives_a_message_and_keeps_the_earlier_output(odd, tmp_path):
    (tmp_path / "in.txt").write_text("a b c\n" * 500)
    (tmp_path / "out.hdf5").write_text("earlier")
    arguments = elmo_arguments(odd, "in.txt", "out.hdf5", "--all")
    done = python("-c", PRELUDE + FULL_DISK, *arguments, cwd=tmp_path, check=False)
    assert done.returncode == 2 and "Traceback" not in done.stderr, done.stderr
    assert "file too large" in done.stderr.lower()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.txt", "out.hdf5"]
    assert (tmp_path / "out.hdf5").read_text() == "earlier"
