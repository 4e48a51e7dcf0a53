"""An unknown word's probability, and the texts that have none or several sentences."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from flash_elmo import load
from flash_elmo.language.spelling import SpellingModel
from tests.helpers import TEXT
from tests.language.plain import plain_spelling, plain_terms

words = st.text("abé猫\0", max_size=5)


@pytest.fixture(scope="module")
def mini():
    return load()


@given(st.lists(words, unique=True), st.lists(words | st.text(), min_size=1))
def test_the_spelling_model_is_witten_bells(known, others):
    wanted = [plain_spelling(known, word) for word in others]
    assert SpellingModel(known).log_probabilities(others) == pytest.approx(wanted)


def test_gibberish_loses_to_english(mini):
    sentence = ["She", "poured", "a", "glass", "of", "wine", "."]
    english, gibberish = mini.score([sentence, [*sentence[:5], "xqzzv", "."]])
    assert gibberish.forward < english.forward - 10 and gibberish.backward < english.backward - 10
    for unknown, best in ("spell", "wine"), ("unk", "xqzzv"):
        (found,) = mini.fill([sentence], [5], 1, ["xqzzv", "wine"], unknown=unknown)
        assert found[0][0] == best


def test_the_whole_word_is_spelled_and_the_unknown_mark_is_not(mini):
    batch = [["z" * 60], ["z" * 61], ["<UNK>"], ["\ud800"]]
    spelled, closed = (mini.score(batch, unknown=unknown) for unknown in ("spell", "unk"))
    assert closed[0] == closed[1] and spelled[0].forward > spelled[1].forward
    assert spelled[2] == closed[2] and spelled[3].forward < closed[3].forward
    assert mini.total_score(batch).forward == pytest.approx(sum(x.forward for x in closed))


def test_another_treatment_is_refused(mini):
    for call in mini.score, mini.score_tokens, lambda x, **how: mini.fill(x, [0], **how):
        with pytest.raises(ValueError, match=r'unknown must be "spell" or "unk"'):
            call([["a"]], unknown="skip")


@pytest.mark.parametrize("stateful", [False, True])
def test_an_empty_text_keeps_its_row_and_has_no_score(toy, stateful):
    first, empty, last = load(toy, stateful=stateful).score([TEXT[0], [], TEXT[1]])
    assert [first, last] == load(toy, stateful=stateful).score(TEXT[:2])
    assert math.isnan(empty.forward) and math.isnan(empty.backward) and empty[2:] == (0, 0)
    for found in load(toy).score_tokens(["", " "], tokenize=True):
        assert (found.tokens, found.forward.shape, found.unknown.shape) == ([], (0,), (0,))
        assert math.isnan(found.forward_end) and math.isnan(found.backward_end)


@pytest.mark.parametrize("unknown", ["spell", "unk"])
def test_each_direction_carries_its_state_across_a_texts_sentences(toy, unknown):
    text = [["The", "yak", "mooed", "."], ["cow"], ["The", "dog", "."]]
    _, found, _ = load(toy).token_scores([[["cow"], ["dog"]], text, [["The"]]], unknown)
    ahead = [plain_terms(toy, x, text[:i], unknown)[0] for i, x in enumerate(text)]
    behind = [plain_terms(toy, x, text[:i:-1], unknown)[1] for i, x in enumerate(text)]
    np.testing.assert_allclose(found.forward, np.concatenate([x[:-1] for x in ahead]), atol=1e-4)
    np.testing.assert_allclose(found.backward, np.concatenate([x[1:] for x in behind]), atol=1e-4)
    ends = sum(x[-1] for x in ahead), sum(x[0] for x in behind)
    assert (found.forward_end, found.backward_end) == pytest.approx(ends, abs=1e-3)
    assert found.sentences == len(text)


def test_a_raw_text_has_marks_between_its_sentences(mini):
    text = "The minister resigned. He gave no reason."
    (found,), (total,) = (call([text], tokenize=True) for call in (mini.score_tokens, mini.score))
    assert [text[x.start : x.end] for x in found.tokens] == text.replace(".", " .").split()
    sentences = [found.tokens[:4], found.tokens[4:]]
    np.testing.assert_equal(found, next(mini.token_scores([sentences])))
    assert total.predictions == 11
    assert found.forward[4] > mini.score_tokens([found.tokens])[0].forward[4] + 2
