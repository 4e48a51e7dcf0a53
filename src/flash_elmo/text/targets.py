"""The words or lemmas whose uses a command is to find, and an even sample of those uses."""

import hashlib
import pickle
import re
import tempfile
import unicodedata
import weakref
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Generic, NamedTuple, Protocol, TypeVar

_PUNCTUATED = re.compile(r"\W*(\w+)\W*")
_PART_OF_SPEECH = re.compile(r"_[A-Z]+\Z")
_DOTTED_I = str.maketrans("Iİ", "\u0131i")
_HAS_DOTLESS_I = ("tr", "az")
_LONGEST_STORED_LIST = 4000  # in characters. NPZ has 64 KB for an output's whole description


class Sentence(Protocol):
    """What the search needs of a record."""

    @property
    def tokens(self) -> list[str]: ...
    @property
    def lemmas(self) -> list[str] | None: ...
    @property
    def parts_of_speech(self) -> list[str] | None: ...


S = TypeVar("S", bound=Sentence)


class Use(NamedTuple):
    place: int  # of the token in its sentence, from 0
    target: str


class Targets:
    """Words, or lemmas such as `play` and `play_VERB`, in any letter case of `language`.

    `may_be_raw` says that nobody has cut the text, or said that it is tokenised.
    """

    def __init__(
        self,
        names: Iterable[str],
        by_lemma: bool = False,
        language: str | None = None,
        max_uses: int | None = None,
        may_be_raw: bool = True,
    ) -> None:
        self.by_lemma, self.language, self.max_uses = by_lemma, language, max_uses
        self.may_be_raw = may_be_raw
        self._by_key: dict[str, str] = {}
        for name in names:
            self._by_key.setdefault(self.folded(name), name)
        self.names = list(self._by_key.values())  # each as it was first spelled
        # Greek drops its accents in a word that is all capitals.
        self._by_capitals = {
            _unaccented(key): name for key, name in self._by_key.items() if language == "el"
        }

    def folded(self, word: str) -> str:
        """One spelling for all the letter cases of a word."""
        if self.language in _HAS_DOTLESS_I:
            word = unicodedata.normalize("NFC", word).translate(_DOTTED_I)
        return unicodedata.normalize("NFC", word.casefold())

    def find(self, word: str) -> str | None:
        """The target that this word spells, if any."""
        key = self.folded(word)
        return self._by_key.get(key) or (self._by_capitals.get(key) if word.isupper() else None)

    def uses(self, record: Sentence) -> list[Use]:
        """In the tokens' order. A token that belongs to both `play` and `play_VERB` comes twice."""
        if not self.by_lemma:
            return self.uses_among(record.tokens)
        if record.lemmas is None or record.parts_of_speech is None:
            raise ValueError("--lemma needs CoNLL-U, which is the only format that has lemmas.")
        return [
            Use(place, target)
            for place, (lemma, part) in enumerate(
                zip(record.lemmas, record.parts_of_speech, strict=True)
            )
            for target in (self.find(lemma), self.find(f"{lemma}_{part}"))
            if target
        ]

    def uses_among(self, words: Sequence[str]) -> list[Use]:
        found = enumerate(map(self.find, words))
        return [Use(place, target) for place, target in found if target]

    def missed(self, tokens: Sequence[str]) -> list[str]:
        """The target of each token that would be a use, but for the punctuation joined to it."""
        if self.by_lemma or not self.may_be_raw:
            return []
        joined = (_PUNCTUATED.fullmatch(x) for x in tokens if not x.isalnum() and not self.find(x))
        return [target for x in joined if x and (target := self.find(x[1]))]

    def keeps(self, ordinal: int, count: int) -> bool:
        """Whether the sample has a target's use number `ordinal`, from 0, out of `count` uses.

        The uses are divided into `max_uses` equal stretches, and the middle of each is kept.
        """
        if self.max_uses is None or count <= self.max_uses:
            return True

        def kept_before(end: int) -> int:
            return (2 * end * (self.max_uses or 0) + count - 1) // (2 * count)

        return kept_before(ordinal + 1) > kept_before(ordinal)

    def report(self, counts: Mapping[str, int], missed: Mapping[str, int]) -> Iterator[str]:
        """A line for each target, even for one that has no uses."""
        for name in self.names:
            count = counts.get(name, 0)
            line = f"{name}: {count:,} {'use' if count == 1 else 'uses'}"
            if self.max_uses is not None and count > self.max_uses:
                line += f", {self.max_uses:,} kept"
            if more := missed.get(name):
                line += (
                    f". Punctuation is joined to {more:,} more, so they are left out. "
                    "If the text is raw, add --tokenize or --split-sentences."
                )
            yield line

    def description(self) -> dict[str, str | int]:
        """What an output records of the choice. A long list of targets is known by its hash."""
        words = " ".join(sorted(self._by_key))
        if len(words) > _LONGEST_STORED_LIST:
            words = f"sha256:{hashlib.sha256(words.encode()).hexdigest()}"
        found: dict[str, str | int] = {"words": words}
        found["targets"] = "lemmas" if self.by_lemma else "words"
        if self.language:
            found["targets_language"] = self.language
        if self.max_uses is not None:
            found["max_uses"] = self.max_uses
        return found


class Selection(Generic[S]):
    """The records that have the sampled uses of some targets, each with those uses.

    All the records are read at once, because an even sample needs each target's count. Those that
    have uses wait in a temporary file, so memory stays flat and the input may be a pipe.
    """

    def __init__(self, targets: Targets, records: Iterable[S]) -> None:
        self.targets = targets
        self.counts: Counter[str] = Counter()
        self.missed: Counter[str] = Counter()
        self.forms: set[tuple[str, str]] = set()  # each use's folded token, and its target
        self._file, self._records = tempfile.TemporaryFile(), 0  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        for record in records:
            self.missed.update(targets.missed(record.tokens))
            if uses := targets.uses(record):
                self.counts.update(target for _, target in uses)
                self.forms.update((targets.folded(record.tokens[i]), x) for i, x in uses)
                pickle.dump((record, uses), self._file)
                self._records += 1

    def __iter__(self) -> Iterator[tuple[S, list[Use]]]:
        self._file.seek(0)
        seen: Counter[str] = Counter()
        for _ in range(self._records):
            record, uses = pickle.load(self._file)
            kept = []
            for use in uses:
                if self.targets.keeps(seen[use.target], self.counts[use.target]):
                    kept.append(use)
                seen[use.target] += 1
            if kept:
                yield record, kept

    def uses_in(self, other: Sentence) -> list[Use]:
        """The uses in another record. If it has no lemmas, the forms that were found stand in."""
        if not self.targets.by_lemma or other.lemmas is not None:
            return self.targets.uses(other)
        return [
            Use(place, target)
            for place, form in enumerate(map(self.targets.folded, other.tokens))
            for target in self.targets.names
            if (form, target) in self.forms
            or form == self.targets.folded(_PART_OF_SPEECH.sub("", target))
        ]

    def report(self) -> Iterator[str]:
        return self.targets.report(self.counts, self.missed)


def _unaccented(word: str) -> str:
    return unicodedata.normalize("NFC", unicodedata.normalize("NFD", word).replace("\u0301", ""))
