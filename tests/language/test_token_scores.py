"""Each token's probability, in Python and in the command's table."""

import io
import json
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from flash_elmo import load, progress
from flash_elmo.arrays import like
from flash_elmo.checkpoints.softmax import Softmax
from flash_elmo.cli import main
from flash_elmo.language.scoring import LanguageModel
from tests.command import write_text
from tests.language.plain import plain_terms

WORDS = ["The", "dog", "cow", "mooed", "yak", "."]
batches = st.lists(st.lists(st.sampled_from(WORDS), min_size=1, max_size=6), min_size=1, max_size=4)


@pytest.fixture(scope="module")
def mini():
    return load()


def printed(capsys, *arguments):
    assert main(["score", *map(str, arguments)]) == 0
    return capsys.readouterr().out


def terms(found):
    return [*found.forward, found.forward_end], [found.backward_end, *found.backward]


@given(batches, st.sampled_from(["cpu", "reference"]))
def test_each_term_is_the_references_and_they_add_up_to_the_score(toy, batch, backend):
    model = load(toy, backend=backend)
    results = zip(batch, model.score_tokens(batch), model.score(batch), strict=True)
    for tokens, found, score in results:
        np.testing.assert_allclose(terms(found), plain_terms(toy, tokens), rtol=0, atol=1e-4)
        assert found.tokens == tokens and found.unknown.tolist() == [x == "yak" for x in tokens]
        sums = *map(sum, terms(found)), len(tokens) + 1, tokens.count("yak")
        assert score == pytest.approx(sums, abs=1e-9)


def test_a_sentence_has_the_same_bits_in_any_batch(mini, set_threads):
    batch = [list(mini.vocabulary[start : start + 1 + start % 23]) for start in range(3, 30)]
    together = mini.score_tokens(batch)
    set_threads(3)
    for tokens, found in zip(batch, together, strict=True):
        assert terms(found) == terms(*mini.score_tokens([tokens]))


@pytest.mark.parametrize("backend", ["cpu", "reference"])
def test_each_pass_over_the_published_vocabulary_serves_many_rows(toy, backend):
    small, rng, words = (
        load(toy, backend=backend)._language_model(),
        np.random.default_rng(0),
        793_471,
    )
    weight, bias = (rng.standard_normal(shape, np.float32) for shape in [(words, 2), words])
    softmax = Softmax(weight, bias, small.vocabulary)
    if backend == "cpu":
        softmax = softmax.packed(small.engine.stack.backend)
    output = LanguageModel.of(small.engine, softmax).output
    assert 48 <= output.rows_at_once <= 144  # which bounds the memory
    rows = output.rows_at_once + 1
    states, targets = rng.standard_normal((rows, 2), np.float32), words - 1 - 999 * np.arange(rows)
    found = replace(small, output=output).log_probabilities(
        like(small.engine.stack.zero[0], states), targets
    )
    for row in 0, rows - 1:
        logits = weight @ states[row].astype(np.float64) + bias
        wanted = logits[targets[row]] - np.log(np.exp(logits).sum())
        assert found[row] == pytest.approx(wanted, abs=1e-4)


def test_pandas_reads_the_table_and_joins_it_to_a_spreadsheets(mini, tmp_path, capsys):
    (file := tmp_path / "stimuli.csv").write_bytes(
        '\ufeffItem;Text\r\na;"He said ""no""."\r\n;\r\nb;\r\nc;Zyzzyvas aren\u2019t\r\n'.encode()
    )
    said = printed(capsys, file, "--per-token", "--tokenize")
    table = pd.read_csv(io.StringIO(said), sep="\t")
    assert " ".join(table) == "key position token start end forward backward unknown"
    stimuli = pd.read_csv(file, sep=";").dropna(how="all", ignore_index=True)
    table = table.join(stimuli, on="key")
    assert "".join(table.Item) == "aaaaaaccc"
    assert list(table.position) == [*range(6), *range(3)]
    spellings = [row.Text[row.start : row.end] for row in table.itertuples()]
    assert spellings == ["He", "said", '"', "no", ".", '"', "Zyzzyvas", "aren", "\u2019t"]
    found = mini.score_tokens(stimuli.Text.dropna(), tokenize=True)
    for name in "forward", "backward", "unknown":
        wanted = np.concatenate([getattr(own, name) for own in found])
        np.testing.assert_allclose(table[name], wanted, rtol=0, atol=1e-6)
    assert [token for own in found for token in own.tokens] == list(table.token)
    assert [token.start for own in found for token in own.tokens] == list(table.start)


def test_offsets_count_from_the_start_of_a_text_file_and_columns_have_none(toy, tmp_path, capsys):
    (raw := tmp_path / "raw").write_text("The cow.\n\nThe  dog. The owl")
    (listed := tmp_path / "a.conll").write_text('The O\n" O\n')

    def table(*arguments):
        said = printed(capsys, *arguments, "--per-token", "--model", toy)
        return pd.read_csv(io.StringIO(said), sep="\t", dtype=str, keep_default_na=False)

    plain = table(raw)
    assert list(plain.key) == list("002222")
    assert [raw.read_text()[int(x.start) : int(x.end)] for x in plain.itertuples()] == [
        *plain.token
    ]
    assert table(raw, "--split-sentences").iloc[6, :5].tolist() == ["2.1", "0", "The", "20", "23"]
    assert table(listed).iloc[1, :5].tolist() == ["0", "1", '"', "", ""]


def test_json_has_an_object_for_every_record(toy, tmp_path, capsys):
    batch, model = [["The", "yak"], [], ["cow"]], load(toy)
    flags = write_text(tmp_path / "text", batch), "--model", toy, "--json"
    first, blank, last = map(json.loads, printed(capsys, *flags).splitlines())
    scores = [score._asdict() for score in model.score(batch)]
    assert (first, last) == ({"key": "0"} | scores[0], {"key": "2"} | scores[2])
    assert blank == dict.fromkeys(first) | {"key": "1"}
    first, blank, _ = map(json.loads, printed(capsys, *flags, "--per-token").splitlines())
    wanted = model.score_tokens(batch)[0]._asdict() | {"key": "0", "offsets": [[0, 3], [4, 7]]}
    assert first == {name: np.asarray(value).tolist() for name, value in wanted.items()}
    assert blank.keys() == first.keys()


def test_python_draws_a_bar_when_asked_and_gives_the_same_results(toy, capsys):
    model, batch = load(toy), [WORDS, WORDS, ["cow"]]
    for method, arguments, end in [
        (model.embed, [], "13/13"),
        (model.embed, ["top", "mean"], "13/13"),
        (model.score, [], "32/32"),
        (model.score_tokens, [], "32/32"),
        (model.fill, [[0, 1, 0]], "3/3"),
    ]:
        wanted = method(batch, *arguments)
        assert capsys.readouterr().err == ""
        np.testing.assert_equal(method(batch, *arguments, progress=True), wanted)
        assert end in capsys.readouterr().err
    assert not np.shares_memory(*model.embed([WORDS, WORDS], progress=True))


@pytest.mark.parametrize("on_terminal", [False, True])
def test_commands_draw_a_bar_only_on_a_terminal(toy, tmp_path, capsys, monkeypatch, on_terminal):
    monkeypatch.setattr(progress, "_COMMAND_DELAY", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: on_terminal)
    text = str(write_text(tmp_path / "text", [["The", "___", "\x1b[2J"]]))
    for command in ["score", text], ["fill", "--file", text]:
        assert main([*command, "--model", str(toy)]) == 0
        assert ("/s]" in capsys.readouterr().err) == on_terminal
    monkeypatch.setattr(sys.stdout, "isatty", lambda: on_terminal)
    assert "\x1b" not in printed(capsys, text, "--per-token", "--model", toy)
