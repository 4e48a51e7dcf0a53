import copy
import pickle
import unicodedata

import pytest
import regex
from hypothesis import given, settings
from hypothesis import strategies as st

import flash_elmo
from flash_elmo import tokenize
from flash_elmo.text import Tokenizer
from flash_elmo.text.tokenizer import as_tokens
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
        "\u200d",
        "\ufe0f",
        "\u0d4d",
        "ب",
        "п",
    ],
]
CHARACTERS = [
    *"a1 .,'-(猫한\U0001f1eb",
    *["น้", "x\u0301", "猫\U000e0100", "❤\ufe0f", "#\ufe0f\u20e3", "\u1100\u1161", "=\u0338"],
    *["\U0001f44d\U0001f3fd", "❤\ufe0f\u200d\U0001f525", "क्\u200dष"],
]
texts = st.lists(st.sampled_from(PIECES), max_size=30).map("".join)


def words(text, language="en"):
    return as_tokens(*Tokenizer(language).with_offsets(text))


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
        ("en", "He left. (It was late.) She sat.", "He left .|( It was late . )|She sat ."),
        ("en", "Rain :( We sat. we ate. Sun :)", "Rain : ( We sat .|we ate .|Sun : )"),
        ("en", "If x < 3. Then y > 4.", "If x < 3 .|Then y > 4 ."),
        ("en", "[It rained. We sat.] Fine.", "[ It rained .|We sat . ]|Fine ."),
        ("en", "Ely (pop. 20) won (at last!) here.", "Ely ( pop . 20 ) won ( at last ! ) here ."),
        ("en", "At 10 a.m. (CDT) Alcoa (AA.N) fell.", "At 10 a.m. ( CDT ) Alcoa ( AA.N ) fell ."),
        ("en", "At 10 a.m. ( CDT ) it fell.", "At 10 a.m. ( CDT ) it fell ."),
        ("en", "「好。你好。」走。", "「 好 。|你 好 。 」|走 。"),
        ("und", "One here. Two there.", "One here .|Two there ."),
        ("en", " \u2060\n\n", ""),
    ],
)
def test_sentences(language, text, wanted):
    assert "|".join(joined(tokenize(text, language))) == wanted


@pytest.mark.parametrize("language", ["en", "fr", "ko", "und"])
@pytest.mark.parametrize(
    "word",
    [
        "น้ำ",
        "за\u0301мок",  # noqa: RUF001
        "한국어",
        "K팝",
        "\U0001f44d\U0001f3fd",  # a skin tone
        "\U0001f468\u200d\U0001f469\u200d\U0001f467",  # a family
        "\U0001f1eb\U0001f1f7",  # the flags of France and of Wales
        "\U0001f3f4\U000e0067\U000e0062\U000e0077\U000e006c\U000e0073\U000e007f",
        "می\u200cخواهم",  # noqa: RUF001
        "ශ්\u200dරී",
        "অ\u09cdযা",
        "п'ять",
        'צה"ל',
        "צה\u05f4ל",
        "col·lecció",
        "\U0001d41b\U0001d428\U0001d425\U0001d41d",  # bold
    ],
)
def test_a_character_or_a_spelling_is_one_token(word, language):
    found = words(f"({word}), so", language)
    assert found == ["(", word, ")", ",", "so"]
    assert (found[1].start, found[1].end) == (1, 1 + len(word))
    assert tokenize(word, language) == [[word]]


def test_pictures_and_ideographs_still_stand_apart():
    text = "ok\U0001f1eb\U0001f1f7\U0001f1e9\U0001f1ea❤\ufe0f1\ufe0f\u20e3猫犬 Auf\u200clage"
    found = words(text)
    flags = ["\U0001f1eb\U0001f1f7", "\U0001f1e9\U0001f1ea"]
    assert found == ["ok", *flags, "❤", "1\u20e3", "猫", "犬", "Auflage"]
    assert "".join(text[x.start : x.end] for x in found) == text.replace(" ", "")


@settings(max_examples=200)
@given(st.lists(st.sampled_from(CHARACTERS), max_size=12).map("".join))
def test_no_token_starts_or_ends_inside_a_character(text):
    edges = {0, *(x.end() for x in regex.finditer(r"\X", text))}
    assert {edge for x in words(text) for edge in (x.start, x.end)} <= edges


def letters(text):
    return [c for c in unicodedata.normalize("NFD", text) if c.isalnum()]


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


@pytest.mark.parametrize(
    "text, wanted",
    [
        ('He said "no". Then he\nleft.\n\nThe end', 'He said " no . "|Then he left .|The end'),
        ("“Go.” “Why?” he said.", '" Go . "|" Why ? " he said .'),
        ("Mr. Li left.", "Mr. Li left ."),
        ("\u2060\n\nYes.\n\n\u2060", "Yes ."),
        (" ", ""),
    ],
)
def test_the_tokens_of_a_whole_text_are_divided_among_its_sentences(text, wanted):
    tokenizer = Tokenizer("en")
    assert "|".join(joined(tokenizer.in_sentences(text, tokenizer(text)))) == wanted
