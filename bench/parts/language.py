"""Scores and blanks

These rows use `mini`. `score` reads 4,000 tokens of the text. `fill` has its default of 500
candidates, at the middle of sentences with 18 to 22 tokens. Its cost is given as the tokens that
`score` reads in the same time, both in float32. The word cache is off.
"""

from collections.abc import Iterator
from functools import partial
from itertools import accumulate, cycle, islice

from bench.rows import Row, Setting, time_ratios
from flash_elmo import load


def rows(setting: Setting) -> Iterator[Row]:
    text = [tokens for tokens in setting.text if tokens]
    most = 100 if setting.quick else 4000
    text = text[: 1 + sum(total <= most for total in accumulate(map(len, text)))]
    tokens = sum(map(len, text))
    models = {name: load(precision=name, cache_mb=0) for name in ("fp32", "int16", "int8")}
    for model in models.values():
        model.score([*text[:10], ["xqzzv"]])  # This packs the softmax and counts the spellings.
    score = {name: partial(model.score, text) for name, model in models.items()}
    for name in "int8", "int16":
        ratios = time_ratios(score["fp32"], score[name], setting.repeat)
        yield Row(f"`score` in {name}, times as fast as in float32", ratios)

    medium = [x for x in setting.text if 18 <= len(x) <= 22] or [list(islice(cycle(text[0]), 20))]
    for candidates, uses, label in (500, 10, "one `fill`"), (0, 200, "the same, `candidates=0`"):
        sentences = medium[: 1 if setting.quick else uses]
        places = [len(sentence) // 2 for sentence in sentences]
        fill = partial(models["fp32"].fill, sentences, places, candidates=candidates)
        ratios = time_ratios(fill, score["fp32"], setting.repeat)
        costs = [ratio * tokens / len(sentences) for ratio in ratios]
        yield Row(f"{label}, in the tokens that `score` reads meanwhile", costs, ",.0f")
