"""What the speed of scores and blanks costs

These rows use `mini` on held-out news, or on the benchmark's text where there is none. Perplexity
is over the closed vocabulary, on 1,000 sentences. `fill` works at a random place in each of 300
sentences with 8 to 35 tokens, and is compared with reading all 500 candidates to both ends.
"""

import random
import statistics
from collections.abc import Iterator

from bench.rows import Row, Setting
from flash_elmo import load
from flash_elmo.formats.inputs import Input
from flash_elmo.settings import CANDIDATES, TOP

ON_REQUEST = True


def rows(setting: Setting) -> Iterator[Row]:
    news = setting.data and setting.data / "news" / "heldout.txt"
    text = list(Input(news).sentences()) if news and news.exists() else setting.text
    model, sample = load(), text[: 5 if setting.quick else 1000]
    exact = model.total_score(sample).perplexities()
    for name in "int16", "int8":
        found = load(precision=name).total_score(sample).perplexities()
        change = max(
            (ours / theirs - 1 for ours, theirs in zip(found, exact, strict=True)), key=abs
        )
        yield Row(f"perplexity in {name} against float32, in the worse direction", [change], "+.3%")

    sentences, draw = [tokens for tokens in text if 8 <= len(tokens) <= 35], random.Random(0)
    draw.shuffle(sentences)
    sentences = sentences[: 1 if setting.quick else 300]
    places = [draw.randrange(len(tokens)) for tokens in sentences]
    whole = model.fill(sentences, places, top=CANDIDATES)  # which lets none be dropped
    kept = statistics.mean(
        len(dict(ours).keys() & dict(theirs[:TOP]).keys()) / TOP
        for ours, theirs in zip(model.fill(sentences, places), whole, strict=True)
    )
    yield Row("the ten best words that `fill` keeps", [kept], ".1%")
