"""As much of `allennlp.data` as turns words into ELMo's ids, the long way round."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from types import MethodType
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from ..characters import MARKS, MAX_CHARACTERS, word_ids
from . import _INSTALL_REAL


def _ids(word: str) -> list[int]:
    return word_ids([word], MAX_CHARACTERS)[0].tolist()


class _AlsoStatic:
    """AllenNLP's method was static until 0.8, and code calls it both ways."""

    def __init__(self, method: Any) -> None:
        self._method = method

    def __get__(self, instance: object, owner: type) -> Any:
        return MethodType(self._method, owner() if instance is None else instance)


class ELMoCharacterMapper:
    """Its constants are the weight file's ids, and its results are each one more."""

    max_word_length = MAX_CHARACTERS
    bos_token, eos_token = map(str, MARKS)
    beginning_of_sentence_character, end_of_sentence_character = 256, 257
    beginning_of_word_character, end_of_word_character, padding_character = 258, 259, 260
    beginning_of_sentence_characters, end_of_sentence_characters = (
        word_ids(list(MARKS), MAX_CHARACTERS) - 1
    ).tolist()

    def __init__(self, tokens_to_add: dict[str, int] | None = None) -> None:
        self.tokens_to_add = tokens_to_add or {}

    @_AlsoStatic
    def convert_word_to_char_ids(self, word: str) -> list[int]:
        if word not in self.tokens_to_add:
            return _ids(word)
        start, _, *rest = _ids("?")
        return [start, self.tokens_to_add[word] + 1, *rest]


@dataclass
class Token:
    text: str


class Vocabulary:
    """ELMo's indexer is handed one, and never reads it."""

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"flash-elmo's Vocabulary has no {name}. {_INSTALL_REAL}")


class ELMoTokenCharactersIndexer:
    def __init__(
        self, namespace: str = "elmo_characters", tokens_to_add: dict[str, int] | None = None
    ) -> None:
        self._namespace, self._mapper = namespace, ELMoCharacterMapper(tokens_to_add)

    def tokens_to_indices(
        self, tokens: Iterable[Token], vocabulary: object, index_name: str = "elmo_tokens"
    ) -> dict[str, list[list[int]]]:
        return {index_name: [self._mapper.convert_word_to_char_ids(x.text) for x in tokens]}


@dataclass
class TextField:
    tokens: list[Token]
    token_indexers: Mapping[str, ELMoTokenCharactersIndexer]


@dataclass
class Instance:
    fields: Mapping[str, TextField]


class Batch:
    """`allennlp.data.dataset.Batch`, of 0.x."""

    def __init__(self, instances: Iterable[Instance]) -> None:
        self.instances = list(instances)

    def index_instances(self, vocab: object) -> None:
        """ELMo's ids need no vocabulary, so `as_tensor_dict` makes them."""

    def as_tensor_dict(self) -> dict[str, dict[str, Any]]:
        """The padded ids, by field and indexer."""
        fields = self.instances[0].fields if self.instances else {}
        return {
            name: {key: self._padded(name, key) for key in field.token_indexers}
            for name, field in fields.items()
        }

    def _padded(self, name: str, key: str) -> Any:
        rows = []
        for field in (instance.fields[name] for instance in self.instances):
            (ids,) = field.token_indexers[key].tokens_to_indices(field.tokens, None).values()
            rows.append(torch.tensor(ids, dtype=torch.int64).reshape(-1, MAX_CHARACTERS))
        return pad_sequence(rows, batch_first=True)


class NestedBatch(Batch):
    """`allennlp.data.batch.Batch`, of 1.0 and later, which puts the ids one level deeper."""

    def _padded(self, name: str, key: str) -> dict[str, Tensor]:
        return {"elmo_tokens": super()._padded(name, key)}
