"""The state from which each sentence starts."""

from ..arrays import Array, State, concatenate, detached, like
from .selection import EVERYTHING, Selection
from .sentences import Sentences
from .stack import Stack, with_rows


class States:
    """Each state is as in `reference.bilm`. These outlive a module's packed weights."""

    carried: State | None = None  # what the last call left in each row

    def __init__(self, stateful: bool = False) -> None:
        self.stateful = stateful

    def run(
        self,
        stack: Stack,
        vectors: Array,
        sentences: Sentences,
        start: State,
        selection: Selection = EVERYTHING,
        first_row: int = 0,
    ) -> Array:
        """The layers of exactly these tokens. Rows that the batch lacks keep their state."""
        if not self.stateful or not len(start[0]):
            return stack.run_selected(vectors, sentences, start, selection)[0]
        own = slice(first_row, first_row + len(sentences.lengths))
        h, c = self.for_rows(start, own.stop)
        layers, final = stack.run_selected(
            vectors, sentences, (h[:, own], c[:, own]), selection, keep_state=True
        )
        h, c = (
            concatenate([old[:, : own.start], detached(new), old[:, own.stop :]], axis=1)
            for new, old in zip(final, (h, c), strict=True)
        )
        self.carried = h, c
        return layers

    def for_rows(self, start: State, rows: int) -> State:
        """The carried state, filled up to at least this many rows with the start."""
        carried = self.carried or (start[0][:, :0], start[1][:, :0])
        found = [tuple(part.shape) for part in carried]
        known = found[0][1] if len(found[0]) == 3 else 1
        if found != (wanted := [(len(part), known, part.shape[2]) for part in start]):
            raise ValueError(f"_states must have the shapes {wanted}, not {found}.")
        h, c = (
            concatenate([like(new, old), with_rows(new, max(rows - known, 0))], axis=1)
            for old, new in zip(carried, start, strict=True)
        )
        return h, c
