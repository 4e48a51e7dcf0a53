"""`tokenize=True`, and the mistakes that it is the cure for."""

import math
import warnings

import numpy as np
import pandas as pd
import pytest

from flash_elmo import load
from flash_elmo.formats.inputs import Input
from tests.command import write_text

RAW = "The minister said, however, that he would resign."
CUT = ["The", "minister", "said", ",", "however", ",", "that", "he", "would", "resign", "."]


@pytest.fixture(scope="module")
def mini():
    return load()


def warnings_of(method, *arguments, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        method(*arguments, **options)
    assert all(warning.filename == __file__ for warning in caught)
    return "\n".join(str(warning.message) for warning in caught)


@pytest.mark.parametrize("language", ["en", "FR"])
def test_a_string_is_read_as_the_command_reads_a_line(mini, tmp_path, language):
    texts = pd.Series(["“It isn\u2019t,” he said. Two sentences!", "", "l'été"], index=[7, 8, 9])
    file = write_text(tmp_path / "raw", [[text] for text in texts])
    cut = [record.tokens for record in Input(file, language=language.lower()).records()]
    assert cut[2] == (["l", "'été"] if language == "en" else ["l'", "été"])
    options = {"tokenize": True, "language": language}
    np.testing.assert_equal(mini.embed(texts, **options), mini.embed(cut))
    assert [found.tokens for found in mini.score_tokens(texts, **options)] == cut


@pytest.mark.parametrize(
    "given, options, message",
    [
        (RAW, {}, "not str. For raw text, give a list of texts and tokenize=True"),
        ([RAW], {}, r"sentences\[0\] is a str.* tokenize=True"),
        (RAW, {"tokenize": True}, "a list or a column of texts, not str"),
        (pd.DataFrame({"text": [RAW]}), {"tokenize": True}, "not DataFrame"),
        ([RAW, math.nan], {"tokenize": True}, r"sentences\[1\] .* not float. Is a value missing"),
        ([CUT], {"tokenize": True}, "Lists of tokens need no tokenize"),
        ([CUT], {"language": "fr"}, "no effect without tokenize"),
        ([RAW], {"tokenize": "fr"}, "Give tokenize=True, language='fr'"),
    ],
)
def test_bad_arguments(mini, given, options, message):
    for method in mini.embed, mini.score, mini.score_tokens:
        with pytest.raises((TypeError, ValueError), match=message):
            method(given, **options)


def test_whole_sentences_as_tokens_warn(mini):
    for wrong in [[RAW]], [[RAW, RAW, "Yes."]], [CUT, [], [RAW]]:
        for method in mini.embed, mini.score, mini.score_tokens:
            assert "given as single tokens" in warnings_of(method, wrong)
    right = [["New York"], ["New York City", "is", "big"], ["học sinh", "đi học"], [""], []]
    assert not warnings_of(mini.embed, right)


@pytest.mark.parametrize(
    "tokens, message",
    [
        (RAW.split(), "does not seem to be tokenised"),
        (["He", "said", '"no."'], "does not seem to be tokenised"),
        (CUT, None),
        (CUT[:-1], None),
        (["Mr.", "Smith", "of", "the", "U.S.", "left"], None),
        (["Gnrl.", *CUT * 5], None),
    ],
)
def test_scores_that_would_mislead_warn(mini, tokens, message):
    for text in (warnings_of(method, [tokens]) for method in (mini.score, mini.score_tokens)):
        assert message in text if message else not text


def test_raw_text_that_was_cut_does_not_warn(mini):
    assert not warnings_of(mini.score, [RAW], tokenize=True)
