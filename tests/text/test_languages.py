import pytest

import flash_elmo
from flash_elmo.text import language_code, raw_language


@pytest.mark.parametrize(
    "code, spellings",
    [
        ("en", "en EN eng english English en-US en_GB en_US.UTF-8"),
        ("de", "de deu ger German de-AT Deutsch"),
        ("fr", "fr fra fre french fr-CA Français francais"),
        ("zh", "zh zh-Hans-CN Chinese cmn"),
        ("el", "el Greek"),
        ("he", "he iw"),
        ("no", "no nor Norwegian"),
        ("bn", "bn Bengali"),
        ("yue", "yue Cantonese"),
        ("und", "und"),
    ],
)
def test_a_language_has_its_usual_spellings(code, spellings):
    assert {language_code(x) for x in spellings.split()} == {code}


@pytest.mark.parametrize("name", ["zz", "xx-US", "", "none", "engl ish", "en,fr"])
def test_what_is_no_language_is_refused(name):
    with pytest.raises(ValueError, match="not a known language"):
        flash_elmo.tokenize("Yes.", name)


def test_a_stored_language_keeps_its_spelling():
    assert language_code("English", stored="english") == "english"
    assert language_code("zz", stored="zz") == "zz"
    assert language_code("English", stored="en") == "en"


def test_tokenize_is_not_a_language():
    with pytest.raises(TypeError, match="tokenize=True, language='fr'"):
        raw_language("fr", None)
