"""The fast tokeniser against the slow one, and the slow one against sacremoses."""

import random
import re

import pytest
from sacremoses import MosesPunctNormalizer, MosesTokenizer

from flash_elmo.text import VERSION, Tokenizer, shapes, tokenize
from flash_elmo.text.moses import Moses
from flash_elmo.text.offsets import by_counting
from tests.helpers import shared

PLAIN = [
    *"aZéstnlI.,;:?!()%1\"'`“”„«»\u2018\u2019\u2013—…-/$<",
    *" " * 14,
    *".,'\"" * 3,
    *["Mr", "No", "no", "Art", "U.S", "etc", "z.B", "12", "2005", "ll", "re", "VE", "n't", "'s"],
    *["word", "Hello", "seconds", "l'", "eau", "Été", "λόγος", "''", "...", " word ", " Word "],
]
ODD = [
    *"猫한بп·²٣\t\n\x1b\u00a0\u00ad\u0301\u0600\u0d4d\u2060\u200b\u200c\u200d\u20e3\ufe0f\udce9",
    *["\U0001f600", "\U0001f3fd", "\U0001f1eb", "DOT", "MULTI", "ять", "Мир", "צה", "\u1100\u1161"],
    *[
        "भारत",
        "का",
        "डॉ",
        "\u093e",
        "\u064e",
        "قالت",
        "\u05f4",
        "정부",
        "政府",
        "。",
        "น้ำ",
        "\u0d4e",
    ],
]


def texts(pieces, seed, count):
    rng = random.Random(seed)
    return ["".join(rng.choices(pieces, k=rng.randint(1, 14))) for _ in range(count)]


def assert_as_the_slow_rules_give(language, version, texts):
    slow, fast = Moses(language, version), Tokenizer(language, version)
    for text in texts:
        tokens = slow(text)
        assert fast.with_offsets(text) == (tokens, by_counting(tokens, text, version)), text
        if version >= 3:
            assert fast(" ".join(tokens)) == tokens, text


@pytest.mark.parametrize("count", [150, pytest.param(1500, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    "language, version",
    [*((x, 3) for x in ["en", "fr", "de", "ru", "hi", "ko"]), ("en", 2), ("en", 1)],
)
def test_the_fast_tokeniser_gives_the_slow_ones_tokens_and_offsets(language, version, count):
    assert_as_the_slow_rules_give(language, version, texts(PLAIN + ODD, language, count))


@pytest.mark.slow
def test_so_it_does_on_a_book():
    lines = shared("books/sherlock-holmes.txt").read_text(encoding="utf-8").splitlines()
    assert_as_the_slow_rules_give("en", VERSION, lines[:600])


@pytest.mark.parametrize("language", ["en", "fr", "de"])
def test_the_first_rules_are_those_of_sacremoses(language):
    normalizer, tokenizer = MosesPunctNormalizer(language), MosesTokenizer(language)
    for text in texts(PLAIN, 0, 150):
        wanted = tokenizer.tokenize(normalizer.normalize(" ".join(text.split())), escape=False)
        assert Tokenizer(language, 1)(text) == wanted


@pytest.mark.parametrize(
    "language, text, wanted",
    [
        ("en", "It 's the minister 's plan .", None),
        ("en", "He does n't know , I 'm sure , and DO N'T say you 'VE .", None),
        ("en", "He doesn 't know O 'Brien at six o 'clock in the 1990 's .", None),
        ("fr", "C' est l' eau d' aujourd' hui .", None),
        ("en", "We 'll go, it is Jo \u2019s.", "We 'll go , it is Jo 's ."),
        ("en", "O'Brien's rock'n'roll", "O 'Brien 's rock 'n 'roll"),
        ("en", "He said 'so be it' and left", "He said ' so be it ' and left"),
        ("en", "'Plan is 'dead in the water'", "' Plan is ' dead in the water '"),
        ("en", "The letter 's' and 'D-Day'.", "The letter ' s ' and ' D-Day ' ."),
        ("fr", "Il dit 'oui' et l'aime", "Il dit ' oui ' et l' aime"),
        ("en", "DOTMULTI DOTDOTMULTI\u0301...", "DOTMULTI DOTDOTMULTÍ ..."),
    ],
)
def test_tokens_stay_whole_and_quotes_stand_apart(language, text, wanted):
    wanted = (wanted or text).split()
    assert Tokenizer(language)(text) == wanted
    assert tokenize(text, language) == [wanted]


@pytest.mark.parametrize("version", [1, 2, 3])
def test_an_accent_after_the_name_that_moses_has_for_dots(version):
    assert Tokenizer("en", version).with_offsets("DOTMULTI\u0301") == (["DOTMULTÍ"], [(0, 9)])
    assert Tokenizer("en", version)("a DOTMULTI b")[1] == ("." if version < 3 else "DOTMULTI")


@pytest.mark.slow
def test_a_long_run_of_flags():
    """This took minutes when each flag was counted from the start of the run."""
    flag = "\U0001f1eb\U0001f1f7"
    assert Tokenizer("en")(flag * 100_000) == [flag] * 100_000


def test_words_share_their_shapes_and_only_a_few_short_shapes_are_kept(monkeypatch):
    monkeypatch.setattr(shapes, "_SHAPES_REMEMBERED", 8)
    fast = shapes.ShapeTokenizer(Moses("en", VERSION))
    for text in "Well; yes", "Friends; listen", "Été; là", "!" * 100:
        assert fast(text) == re.findall(r"\w+|\S", text)
    assert fast._remembered.cache_info().currsize == 1
    for text in texts(PLAIN, 0, 50):
        fast(text)
    assert fast._remembered.cache_info().currsize == 8
