"""The study's two analyses of any model, on data whose answers are known."""

import gzip

from bench.transfer import blimp, senses
from flash_elmo import load


def test_only_the_layers_that_see_the_context_tell_senses_apart(toy, tmp_path):
    dog, cow = (
        f"The\t_\t_\n{words}\t_\t_\n.\tstop.n\t{sense}\n\n"
        for words, sense in [("dog", 2), ("cow", 3)]
    )
    (tmp_path / "semcor").mkdir()
    unseen = "owl\towl.n\t1\n"
    for name, text in ("train", dog + cow), ("test", dog + dog + cow + unseen):
        (tmp_path / f"semcor/{name}.conll.gz").write_bytes(gzip.compress(text.encode()))
    header, _, row = senses.markdown(load(toy), "toy", tmp_path).splitlines()
    assert header == "| accuracy on 4 words | first sense | layer 0 | layer 1 | layer 2 |"
    assert row == "| toy | 25.0 | 75.0 | 100.0 | 100.0 |"  # layer 0 ties, and takes the earlier


def test_a_minimal_pair_is_right_only_if_the_good_sentence_is_likelier(toy, tmp_path):
    good, bad = "The dog barked.", "The dog mooed."
    rows = ["phenomenon\tgood\tbad", f"binding\t{good}\t{bad}", f"s-selection\t{bad}\t{good}"]
    (tmp_path / "blimp").mkdir()
    (tmp_path / "blimp/pairs.tsv").write_text("\n".join([*rows, f"binding\t{good}\t{good}"]))
    assert blimp.markdown(load(toy), "toy", tmp_path).splitlines()[2:] == [
        "| all | 3 | 33.3 | 33.3 | 33.3 | 61.2 | 69.8 | 83.0 |",
        "| argument structure | 1 | 0.0 | 0.0 | 0.0 | 71.9 | 73.2 | 81.8 |",
        "| binding | 2 | 50.0 | 50.0 | 50.0 | 64.4 | 73.5 | 80.9 |",
    ]
