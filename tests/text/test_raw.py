import gzip
from itertools import islice

import pytest

from flash_elmo.text.raw import sign_of_raw_text
from tests.helpers import shared

RAW = ["She opened the door, and he left.", '"Close the door!" he said.', "The door didn't move."]


@pytest.mark.parametrize(
    "texts, sign",
    [
        (RAW, "door,"),
        (["It is late.", "We go.", "They met in London."], "late."),
        (["it is late. we go home.", "so do they.", "and you."], "home."),
        (["Он ушёл, она осталась.", "Почему?"], "ушёл,"),
        (["यह घर है।", "वह आया।", "हम गए।"], "है।"),
        (["It is late, so we go."], None),  # only two words
        (["Mr. Li of Acme Corp.", "Dr. J. Wu vs. the U.S.", "Calif. has approx. ten etc."], None),
        (["It 's 3.5 or 1,000", "the dogs ' pro- side", "1. 2. 3) see www.a.com"], None),
        ([*RAW, *["Yes , he left ."] * 5], None),  # more marks stand apart
        (["no marks"] * 1000 + RAW, None),
        ([], None),
    ],
)
def test_plainly_raw_text_is_told_from_tokenised_text(texts, sign):
    assert sign_of_raw_text(texts) == sign


@pytest.mark.parametrize(
    "name", ["ewt/dev.txt", "news/heldout.txt", "news/train-0.txt.gz", "trec6/test.tsv"]
)
def test_no_few_lines_of_a_tokenised_corpus_are_taken_for_raw(name):
    with (gzip.open if name.endswith(".gz") else open)(
        shared(name), "rt", encoding="utf-8"
    ) as file:
        lines = list(islice(file, 1000))
    assert not any(sign_of_raw_text(lines[i : i + 50]) for i in range(0, len(lines), 50))
