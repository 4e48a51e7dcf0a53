"""The n-gram baseline: IRSTLM's interpolated, modified Kneser-Ney 5-gram, with nothing pruned."""

import re
import subprocess
import tempfile
from collections.abc import Iterable
from itertools import chain
from pathlib import Path

from flash_elmo.checkpoints.softmax import UNKNOWN, Vocabulary

# IRSTLM cannot estimate its unigram discounts unless more words occur once than twice, which a
# closed vocabulary prevents. One more sentence, of words that nothing else uses, lets it.
_FILLER = [f"filler{i}" for i in range(100)]


def perplexity(
    corpus: Iterable[list[str]], held_out: Iterable[list[str]], vocabulary: Vocabulary
) -> tuple[float, int]:
    """The forward perplexity, and how many predictions it is over.

    Words are written as their ids. So <UNK> is a word like any other, and draws no penalty.
    """

    def numbered(sentences: Iterable[list[str]]) -> Iterable[Iterable[str]]:
        return (map(str, vocabulary.ids(s).clip(min=UNKNOWN)) for s in sentences)

    with tempfile.TemporaryDirectory() as folder:
        texts = {"train": chain(numbered(corpus), [_FILLER]), "test": numbered(held_out)}
        for name, sentences in texts.items():
            with Path(folder, name).open("w") as file:
                file.writelines(f"<s> {' '.join(sentence)} </s>\n" for sentence in sentences)
        command = ["irstlm", "tlm", "-tr=train", "-te=test", "-n=5", "-lm=ikn", "-ps=no"]
        said = subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True)
    found = dict(re.findall(r"(\w+)=(\S+)", said.stdout))
    if float(found["OVVRate"]):
        raise ValueError("The held-out text has a word of the vocabulary that the corpus lacks.")
    return float(found["PP"]), int(found["n"])
