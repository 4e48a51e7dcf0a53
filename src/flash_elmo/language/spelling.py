"""The probability of an unknown word's spelling, from a byte trigram model of the known words."""

from collections.abc import Iterable, Sequence

import numpy as np

_BOUNDARY = 0xFF  # UTF-8 never uses this byte, so it can stand before and after each word.
_BYTES = 256


class SpellingModel:
    """Each word counts once, since an unknown word looks more like a rare word than a common one.

    The estimates are interpolated by Witten and Bell's method, down to a uniform distribution.
    """

    def __init__(self, words: Sequence[str]) -> None:
        self._words = words
        self._ngrams: list[_Counts] = []  # They are counted at the first unknown word.

    def log_probabilities(self, words: Iterable[str]) -> np.ndarray:
        """For each word, the natural logarithm of the probability of all its bytes and its end."""
        if not self._ngrams:
            known, occurrences = np.unique(_trigrams(self._words), return_counts=True)
            self._ngrams = [_Counts(known, occurrences, order) for order in (1, 2, 3)]
        trigrams = _trigrams(words)
        probabilities = np.full(len(trigrams), 1 / _BYTES)
        for counts in self._ngrams:
            probabilities = counts.interpolated(trigrams, probabilities)
        is_end = trigrams % _BYTES == _BOUNDARY
        return np.bincount(is_end.cumsum() - is_end, np.log(probabilities))


class _Counts:
    """How often each n-gram of one order occurs. An n-gram is its bytes as one number."""

    def __init__(self, trigrams: np.ndarray, occurrences: np.ndarray, order: int) -> None:
        self._size = _BYTES**order
        seen, places = np.unique(trigrams % self._size, return_inverse=True)
        counts = np.bincount(places, occurrences)
        contexts = self._size // _BYTES
        self._totals = np.bincount(seen // _BYTES, counts, contexts)
        self._followers = np.bincount(seen // _BYTES, minlength=contexts)
        # The last entry is above every n-gram, so that a search always finds an entry.
        self._seen, self._counts = np.append(seen, self._size), np.append(counts, 0)

    def interpolated(self, trigrams: np.ndarray, lower: np.ndarray) -> np.ndarray:
        """The probability of each last byte, given `lower` from the next shorter context."""
        ngrams = trigrams % self._size
        at = self._seen.searchsorted(ngrams)
        counts = np.where(self._seen[at] == ngrams, self._counts[at], 0)
        contexts = ngrams // _BYTES
        # A context that was never seen gives all of its weight to the shorter one.
        followers = np.maximum(self._followers[contexts], 1)
        return (counts + followers * lower) / (self._totals[contexts] + followers)


def _trigrams(words: Iterable[str]) -> np.ndarray:
    """One for each byte of each word, and one for its end."""
    boundary = bytes([_BOUNDARY])
    spelled = (word.encode("utf-8", "surrogatepass") + boundary for word in words)
    text = np.frombuffer(2 * boundary + b"".join(spelled), np.uint8).astype(np.int32)
    first, second, third = text[:-2], text[1:-1], text[2:]
    first = np.where(second == _BOUNDARY, _BOUNDARY, first)  # Forget the word before.
    return (first * _BYTES + second) * _BYTES + third
