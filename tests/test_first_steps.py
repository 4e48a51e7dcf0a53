"""What a newcomer tries first in a notebook."""

import pydoc
import re
import textwrap
from importlib.metadata import version
from pathlib import Path

import pytest

import flash_elmo
from flash_elmo import load
from tests.command import python

WITHOUT = """
import pydoc, sys
sys.modules[sys.argv[1]] = None
import flash_elmo
assert "score_tokens(self" in pydoc.plain(pydoc.render_doc(flash_elmo))
print(*dir(flash_elmo))
"""


def test_the_quick_start_runs(recwarn):
    exec(textwrap.dedent("\n".join(re.findall("^    .*", flash_elmo.__doc__, re.MULTILINE))), {})
    assert not [x for x in recwarn if x.category is UserWarning]


def test_dir_and_help_show_the_public_names():
    assert set(dir(flash_elmo)) == {*flash_elmo.__all__, "__version__", "compat", "nn", "transfer"}
    assert "Quick start" in pydoc.render_doc(flash_elmo)[:400]
    assert flash_elmo.__version__ == version("flash-elmo")


@pytest.mark.slow
def test_a_plain_import_is_enough_and_help_needs_no_extra():
    assert "fit" in python("import flash_elmo; print(flash_elmo.transfer.fit)")
    assert python(WITHOUT, "torch").split() == ["Model", "__version__", "load", "tokenize"]
    assert set(dir(flash_elmo)) - set(python(WITHOUT, "seqscore").split()) == {"transfer"}


def test_a_model_has_its_width_and_its_words(odd_folder):
    mini, odd = load(), load(odd_folder)
    assert isinstance(mini, flash_elmo.Model)
    assert [x.width for x in (mini, odd)] == [x.embed([["a"]])[0].shape[2] for x in (mini, odd)]
    words = (Path(flash_elmo.__file__).parent / "mini" / "vocab.txt").read_text("utf-8").split()
    assert mini.vocabulary == tuple(words)
    with pytest.raises(ValueError, match="has no softmax"):
        len(odd.vocabulary)


def test_two_files_as_two_arguments_are_not_taken_for_a_device(odd):
    for files in odd, ("options.json", "weights.hdf5"):
        with pytest.raises(ValueError, match=re.escape(f"load({tuple(map(str, files))})")):
            load(*files)


@pytest.mark.parametrize(
    "options, advice",
    [
        ({"precision": "fp16"}, 'It is for GPUs. On a CPU, use precision="fp32" or "bf16" or'),
        ({"backend": "triton"}, 'Use backend="auto".'),
        ({"backend": "triton", "precision": "int8"}, 'Use backend="auto" with precision="fp32".'),
    ],
)
def test_the_advice_names_what_must_change(odd_folder, options, advice):
    with pytest.raises(RuntimeError, match=re.escape(advice)):
        load(odd_folder, **options)
