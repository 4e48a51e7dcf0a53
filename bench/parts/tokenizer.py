"""The tokeniser

Each figure says how many times faster `--tokenize` is than sacremoses, whose normaliser and
tokeniser are called on each line. The text is the held-out news, with its punctuation joined to its
words again. Every run builds both tokenisers anew, so no cache is warm. The last row times a new
process, in which importing sacremoses takes most of flash-elmo's time.
"""

import re
import subprocess
import sys
from collections.abc import Iterator

from sacremoses import MosesPunctNormalizer, MosesTokenizer

from bench.rows import Row, Setting, time_ratios
from flash_elmo.text.tokenizer import Tokenizer, rules_of

READ = "import sys; lines = open(sys.argv[1], encoding='utf-8')\n"
THEIRS = """from sacremoses import MosesPunctNormalizer, MosesTokenizer
normalizer, tokenizer = MosesPunctNormalizer("en"), MosesTokenizer("en")
for line in lines: tokenizer.tokenize(normalizer.normalize(line), escape=False)"""
OURS = """from flash_elmo.text import Tokenizer
for line in lines: Tokenizer("en")(line)"""


def raw_lines(setting: Setting) -> list[str]:
    lines = [" ".join(tokens) for tokens in setting.text]
    if setting.data and (news := setting.data / "news" / "heldout.txt").exists():
        lines = news.read_text(encoding="utf-8").splitlines()
    quoted = (
        re.sub(r'" ([^"]*) "', r'"\1"', line) for line in lines[: 100 if setting.quick else None]
    )
    return [re.sub(r" (?=[.,;:!?%)]|'\w)|(?<=[($£]) ", "", line) for line in quoted]


def rows(setting: Setting) -> Iterator[Row]:
    lines, ours = raw_lines(setting), Tokenizer("en")
    (path := setting.scratch / "raw.txt").write_text("\n".join(lines), encoding="utf-8")

    def theirs() -> None:
        normalizer, tokenizer = MosesPunctNormalizer("en"), MosesTokenizer("en")
        for line in lines:
            tokenizer.tokenize(normalizer.normalize(line), escape=False)

    def in_process(code: str) -> None:
        subprocess.run([sys.executable, "-c", READ + code, path], check=True)

    for label, peer, work, repeat in [
        ("tokens", theirs, lambda: list(map(ours, lines)), setting.repeat),
        ("tokens and their offsets", theirs, lambda: list(map(ours.with_offsets, lines)), 1),
        ("tokens, in a new process", lambda: in_process(THEIRS), lambda: in_process(OURS), 1),
    ]:
        yield Row(label, time_ratios(peer, work, repeat, rules_of.cache_clear), ".1f")
