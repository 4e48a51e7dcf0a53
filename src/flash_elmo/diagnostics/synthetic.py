"""Text for benchmarks that are given none."""

import math
import random
import string
from itertools import accumulate


def synthetic_text(sentences: int) -> list[list[str]]:
    """Nonsense with the sentence lengths, word lengths and word repetition of English web text."""
    rng = random.Random(0)
    ranks = range(1, 12_000)
    sizes = [1 + round(rng.uniform(0.1, 1.3) * math.log(rank)) for rank in ranks]
    words = ["".join(rng.choices(string.ascii_lowercase, k=size)) for size in sizes]
    zipf = list(accumulate(1 / (rank + 1.5) for rank in ranks))
    lengths = [min(1 + int(rng.gammavariate(1.35, 9)), 75) for _ in range(sentences)]
    return [rng.choices(words, cum_weights=zipf, k=length) for length in lengths]
