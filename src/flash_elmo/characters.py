"""Tokens to character ids."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from .weights import EncoderWeights, Lexicon

if TYPE_CHECKING:
    import torch

    from .engine.layers import EncoderLayers


class Mark(str):
    """A sentence mark, as opposed to a token of the text with the same spelling."""


MAX_CHARACTERS = 50
# Each id is one more than in the weight file, so that 0 can mean an absent token.
ALPHABET = 262
MARKS: dict[str, int] = {Mark("<S>"): 257, Mark("</S>"): 258}
START, END = 0, 1  # the marks come first in every list of words
_LEXICON_MARKS = {"<S>": "<bos>", "</S>": "<eos>"}
_WORD_START, _WORD_END, _PADDING = 259, 260, 261
# UTF-8 never has the bytes from 0xF8 up, so five of them can stand for the ids that are no byte's.
_MARK_BYTES = dict(zip(MARKS, [b"\xf8", b"\xf9"], strict=True))
_ID_OF_BYTE = np.array(
    [*range(1, 0xF9), *MARKS.values(), _WORD_START, _WORD_END, _PADDING], np.int32
)
_NOT_LISTS = (str, bytes, Mapping, set, frozenset)
RAW_ADVICE = "use flash_elmo.tokenize"

T = TypeVar("T")
TokenLists = list[list[str]]
Speller = Callable[[Sequence[str]], np.ndarray]


def from_arrow(values: T) -> T:
    """An Arrow column as a list, since iterating over it gives Arrow's scalars and not strings."""
    return values.to_pylist() if hasattr(values, "to_pylist") else values


def token_lists(
    batch: Iterable[Iterable[str]], name: str, raw_advice: str = RAW_ADVICE
) -> list[list[str]]:
    """Check that `batch`, the argument called `name`, is sentences made of tokens."""
    if type(batch) is list and set(map(type, batch)) == {
        list
    }:  # The usual case is checked at once.
        copies = list(map(list, batch))
        if set(map(type, chain.from_iterable(copies))) == {str}:
            return copies
    batch = from_arrow(batch)
    if isinstance(batch, _NOT_LISTS) or not isinstance(batch, Iterable):
        advice = f" For raw text, {raw_advice}." if isinstance(batch, str) else ""
        raise TypeError(
            f"{name} must be a list of token lists, not {type(batch).__name__}.{advice}"
        )
    sentences = []
    for i, sentence in enumerate(map(from_arrow, batch)):
        if isinstance(sentence, _NOT_LISTS) or not isinstance(sentence, Iterable):
            raise TypeError(
                f"{name}[{i}] is a {type(sentence).__name__}, where a list of tokens belongs. "
                f'Split each sentence first, as in [["A", "sentence", "."]]. '
                f"For raw text, {raw_advice}."
            )
        sentences.append(list(sentence))
        if set(map(type, sentences[-1])) == {str}:
            continue
        for j, token in enumerate(sentences[-1]):
            if not isinstance(token, str):
                raise TypeError(f"{name}[{i}][{j}] must be a str, not {type(token).__name__}.")
    return sentences


def word_ids(words: Sequence[str], max_characters: int) -> np.ndarray:
    """(words, max_characters) int32. Only a word's first `max_characters - 2` bytes are read.

    As in AllenNLP, the cut may fall inside a character.
    """
    room = max_characters - 2
    bodies = [_MARK_BYTES.get(word) or word.encode("utf-8", "ignore")[:room] for word in words]
    spelled = b"".join([(b"\xfa%b\xfb" % body).ljust(max_characters, b"\xfc") for body in bodies])
    return _ID_OF_BYTE[np.frombuffer(spelled, np.uint8)].reshape(len(words), max_characters)


def lexicon_ids(words: Sequence[str], max_characters: int, lexicon: Lexicon) -> np.ndarray:
    """Like `word_ids` for ELMoForManyLangs, with one more column for the word's own id."""
    known = lexicon.characters
    ids = np.full((len(words), max_characters + 1), known["<pad>"], np.int32)
    for row, word in zip(ids, words, strict=True):
        cut = _LEXICON_MARKS[word] if isinstance(word, Mark) else word[: max_characters - 2]
        body = [cut] if cut in _LEXICON_MARKS.values() else cut
        # The models were trained with the two word marks swapped.
        spelled = [known.get(character, known["<oov>"]) for character in ("<eow>", *body, "<bow>")]
        row[: len(spelled)] = spelled
        row[-1] = lexicon.words.get(cut, lexicon.words.get("<oov>", 0))
    return ids


def speller(encoder: "EncoderWeights | EncoderLayers") -> Speller:
    """The function that turns words into the ids that this encoder takes."""
    if encoder.lexicon is not None:
        return partial(lexicon_ids, max_characters=encoder.max_characters, lexicon=encoder.lexicon)
    return partial(word_ids, max_characters=encoder.max_characters)


def batch_to_ids(
    batch: Iterable[Iterable[str]], max_characters: int = MAX_CHARACTERS
) -> "torch.Tensor":
    """Turn tokenised sentences into `(sentences, longest, max_characters)` ids, padded with 0."""
    import torch

    if not isinstance(max_characters, int) or max_characters < 3:
        raise ValueError(f"max_characters must be a whole number from 3, not {max_characters!r}.")
    sentences = token_lists(batch, "batch")
    longest = max(map(len, sentences), default=0)
    ids = np.zeros((len(sentences), longest, max_characters), np.int64)
    present = np.arange(longest) < np.array([len(sentence) for sentence in sentences])[:, None]
    ids[present] = word_ids(list(chain(*sentences)), max_characters)
    return torch.from_numpy(ids)
