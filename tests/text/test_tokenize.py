import copy
import pickle
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import flash_elmo
from flash_elmo import tokenize
from flash_elmo.text import words
from tests.helpers import DATA, assert_identical, shared

WRAPPED = "She saw him\u2060 —there, by the\ndoor. He didn\u2019t move.\n\nThen he left.\n"
PIECES = [
    *"aZé猫.,;?!()%1 \t\n\r\"'`\u00b4“”„«»\u2018\u2019\u201a",
    *"\u2013—…\u00a0\u0301\u2060\u200b\u200c\u00ad",
    *[
        "Mr.",
        "한",
        "\u1100\u1161",
        "DOT",
        "MULTI",
        "\x1b",
        "\x1c",
        "\x85",
        "\ufeff",
        "\U0001f600",
        "\udce9",
    ],
]
texts = st.lists(st.sampled_from(PIECES), max_size=30).map("".join)


def joined(sentences):
    return [" ".join(tokens) for tokens in sentences]


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r", " \n"])
def test_hard_wrapped_lines_are_joined_and_each_token_is_found(newline):
    text = "\ufeff" + WRAPPED.replace("\n", newline)
    sentences = tokenize(text, unwrap=True)
    assert joined(sentences) == [
        "She saw him - there , by the door .",
        "He didn 't move .",
        "Then he left .",
    ]
    assert joined([text[x.start : x.end] for x in tokens] for tokens in sentences) == [
        "She saw him — there , by the door .",
        "He didn \u2019t move .",
        "Then he left .",
    ]
    assert joined(tokenize(text))[:2] == ["She saw him - there , by the", "door ."]


@pytest.mark.parametrize(
    "language, text, wanted",
    [
        ("en", "Mr. Li paid $3.50. So did I!", "Mr. Li paid $ 3.50 .|So did I !"),
        (
            "en",
            "“Go now. It\u2019s late.” “Why?” he said.",
            '" Go now .|It \'s late . "|" Why ? " he said .',
        ),
        ("en", "A soft\u00adware cafe\u0301\u200bbar…", "A software café bar ..."),
        ("FR", "Il dit non. « L'eau coule. » Oui.", 'Il dit non .|" L\' eau coule . "|Oui .'),
        ("de", "Am 3. Mai kam er. „Gut.“ Ja.", 'Am 3. Mai kam er .|" Gut . "|Ja .'),
        ("xx", "One here. Two there.", "One here .|Two there ."),
        ("en", " \u2060\n\n", ""),
    ],
)
def test_sentences(language, text, wanted):
    assert "|".join(joined(tokenize(text, language))) == wanted


def letters(text):
    text = unicodedata.normalize("NFD", text.replace("DOT", "").replace("MULTI", ""))
    return [c for c in text if c.isalnum() and c not in "DOTMULTI"]


@settings(max_examples=200)
@given(texts, st.sampled_from(["en", "fr"]), st.booleans())
def test_offsets_find_every_letter_once_and_in_order(text, language, unwrap):
    tokens = [token for tokens in tokenize(text, language, unwrap) for token in tokens]
    assert [x.start for x in tokens] == sorted(x.start for x in tokens)
    for found in (tokens, words(text, language)):
        assert [letters(text[x.start : x.end]) for x in found] == list(map(letters, found))
        assert letters("".join(found)) == letters(text)


def test_a_quote_that_moses_moves_is_found_where_it_was():
    found = [(x, x.start) for x in words("“Hi”, he")]
    assert found == [('"', 0), ("Hi", 1), (",", 4), ('"', 3), ("he", 6)]


def test_a_token_is_a_string_that_a_model_reads_and_a_pickle_keeps():
    [tokens] = tokenize("It isn\u2019t.")
    for same in pickle.loads(pickle.dumps(tokens)), copy.deepcopy(tokens):
        assert [(x, x.start, x.end) for x in same][1:3] == [("isn", 3, 6), ("'t", 6, 8)]
    model = flash_elmo.load(DATA / "tiny")
    assert_identical(model.embed([tokens]), model.embed([["It", "isn", "'t", "."]]))


def test_only_a_string_is_taken():
    with pytest.raises(TypeError, match="one str, not list"):
        tokenize(["A text."])


@pytest.mark.slow
def test_every_word_of_a_book_is_found():
    text = shared("books/sherlock-holmes.txt").read_text(encoding="utf-8")
    sentences = tokenize(text)
    assert max(map(len, sentences)) < 200
    assert all(text[x.start : x.end] == x for tokens in sentences for x in tokens if x.isalnum())
