"""Runs every check of `flash-elmo validate` that applies to a model, and gathers the results."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from ..backends import available, usable_device
from ..checkpoints.packed import Origin, PackedModel
from ..checkpoints.sources import label, read_for_predicting
from ..formats.inputs import Input
from ..formats.text import SAMPLE
from ..model import Model
from ..settings import Settings
from ..weights import digest
from . import facts
from .sample import first_tokens

if TYPE_CHECKING:  # These need torch, which a packed model does without.
    from .allennlp_checks import Comparison, Distance, OldOutput
    from .validate import Check


@dataclass
class Verdict:
    info: dict[str, Any]
    tokens: int
    checks: "list[Check]" = field(default_factory=list)
    against: "Comparison | None" = None
    distance: "Distance | None" = None

    @property
    def outcomes(self) -> list[bool]:
        found = [check.error.ok for check in self._all_checks()]
        return [*found, self.distance.ok] if self.distance else found

    @property
    def ok(self) -> bool:
        return all(self.outcomes)

    def as_json(self) -> dict[str, Any]:
        checks = [
            {"backend": check.backend, "check": check.name, **facts.error_numbers(check.error)}
            for check in self._all_checks()
        ]
        report = {"model": self.info["model"], "tokens": self.tokens, "ok": self.ok}
        report |= {"info": self.info, "checks": checks}
        if against := self.against:
            report["against"] = {"lines": against.lines, "first_mismatch": against.first_mismatch}
        if self.distance:
            report["published_distance"] = self.distance._asdict()
        return report

    def _all_checks(self) -> "list[Check]":
        return self.checks + (self.against.checks if self.against else [])


@dataclass
class PackedVerdict:
    """A packed model lacks the reference's weights, so it is checked to be as it was written."""

    name: str
    origin: Origin
    info: dict[str, Any] | None  # None if the file is damaged

    @property
    def ok(self) -> bool:
        return self.info is not None

    def as_json(self) -> dict[str, Any]:
        return {"model": self.name, "ok": self.ok, **self.origin._asdict(), "info": self.info}


def validate(
    model: str,
    device: str,
    precision: str | None,
    text: Input | None,
    max_tokens: int,
    old: "OldOutput | None" = None,
) -> Verdict | PackedVerdict:
    """With no text, the package's sample is read. `old` is an output of AllenNLP's to match."""
    sentences = first_tokens(text or Input(SAMPLE), max_tokens)
    found = read_for_predicting(model, with_softmax=False)
    if isinstance(found, PackedModel):
        found.require(device, precision, "auto")
        if text:
            raise found.refusal("be compared on a text")
        return _validate_packed(found)

    from . import allennlp_checks
    from .validate import Validator

    weights, settings = found[0], Settings(precision or "fp32")
    backends = available(usable_device(device), settings.precision)
    if not backends:
        raise ValueError(f"There are no {settings.precision} kernels to validate on {device}.")

    def fastest(stateful: bool) -> Model:
        placed = backends[0].place(weights)
        return Model(label(model), placed, settings, stateful, kernels=backends[0])

    info = facts.about(fastest(stateful=False).info, model, digest(weights))
    verdict = Verdict(info, sum(map(len, sentences)))
    if old:
        verdict.against = old.compare(fastest(stateful=True), backends[0].name)
    if allennlp_checks.is_published_english(model):
        verdict.distance = allennlp_checks.published_distance(fastest(stateful=True))
    validator = Validator(weights, sentences)
    verdict.checks = [check for backend in backends for check in validator.check(backend)]
    return verdict


def _validate_packed(packed: PackedModel) -> PackedVerdict:
    try:
        packed.verify()
    except ValueError:
        return PackedVerdict(packed.name, packed.origin, None)
    # Making the model runs the kernels' first-use check.
    model = Model(packed.name, packed, Settings(packed.origin.precision))
    return PackedVerdict(
        packed.name, packed.origin, facts.about(model.info, packed.name, model.sha256)
    )
