"""The recipes, each a choice of what the loop trains and on what loss."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from statistics import fmean, pstdev
from tempfile import gettempdir
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..backends import placed
from ..batches import by_length
from ..characters import TokenLists
from ..checkpoints.softmax import Softmax
from ..model import Model
from ..settings import Settings
from ..training.corpus import read_corpus
from ..weights import Weights, map_tensors, tensors_of
from .bilms import Frozen, Tunable
from .head import Head, HeadShape, with_vectors
from .labelled import Example, texts_of
from .loop import Group, epochs_of, shuffled_batches
from .options import FitOptions
from .schemes import SCORES, spans_of
from .scores import named_score, report
from .spans import SpanPredictor, choose_spans
from .tasks import Task
from .ulmfit import layered, slanted
from .word_vectors import WordVectors

Layers = Callable[[TokenLists], Tensor]
Say = Callable[[str], object]
_BILM_SLOWER = 10  # than the heads, when it is fine-tuned without ULMFiT
_TOKENS_AT_ONCE = 8192  # to predict for, or to standardise by


class Fitted(NamedTuple):
    heads: list[Head]
    scores: list[float]  # on each task's development set
    changed: Weights | None = None  # the biLM, unless it is the one that was given


def fit_frozen(
    tasks: list[Task],
    model: Model,
    options: FitOptions,
    device: torch.device,
    say: Say = print,
    vectors: WordVectors | None = None,
) -> Fitted:
    text = texts_of(example for task in tasks for example in task.train + task.dev)
    frozen = Frozen(model.embed, text, device)
    model.clear_cache()
    return fit_heads(tasks, frozen, options, say, vectors)


def fit_changing(
    tasks: list[Task],
    weights: Weights,
    softmax: Softmax | None,
    options: FitOptions,
    device: torch.device,
    settings: Settings,
    say: Say = print,
    vectors: WordVectors | None = None,
    warm_up: Sequence[list[str]] = (),
) -> tuple[Fitted, Model]:
    """Adapt the biLM, fine-tune it, or both. The model holds it as it ends up."""
    text = texts_of(example for task in tasks for example in task.train)
    bilm = Tunable(weights, softmax, read_corpus(text, Path(gettempdir())), device, warm_up)
    if options.adapts:
        _adapt(bilm, tasks, options, say)
    fitted = None
    if options.fine_tunes(len(tasks)):
        fitted = fit_heads(tasks, bilm, options, say, vectors)
    changed = map_tensors(Tensor.detach, bilm.weights)
    model = Model("the task's own biLM", placed(changed, device), settings)
    model.warm_up(warm_up)
    fitted = fitted or fit_frozen(tasks, model, options, device, say, vectors)
    return fitted._replace(changed=changed), model


def fit_heads(
    tasks: list[Task],
    bilm: Layers,
    options: FitOptions,
    say: Say = print,
    vectors: WordVectors | None = None,
) -> Fitted:
    """Train a head for each task, and keep the epoch with the best mean development score."""
    torch.manual_seed(options.seed)
    rng = np.random.default_rng(options.seed)
    heads = [_new_head(task, bilm, vectors, options, rng) for task in tasks]
    groups = _groups([p for head in heads for p in head.parameters()], bilm, options)

    def loss(numbered: tuple[int, list[Example]]) -> Tensor:
        head, examples = heads[numbered[0]].train(), numbered[1]
        batch, extra = texts_of(examples), options.mix_l2 * head.mix_penalty()
        if not options.lm_loss:
            return head.loss(examples, bilm(batch)) + extra
        assert isinstance(bilm, Tunable)
        layers, top = bilm.read(batch)
        extra = extra + options.lm_loss * bilm.language_loss(batch, top, rng)
        return head.loss(examples, layers) + extra

    batches = partial(shuffled_batches, [task.train for task in tasks], options.batch_size, rng)
    parameters, best, kept = [p for group in groups for p in group.parameters], [-1.0], []
    for epoch, mean in enumerate(epochs_of(groups, options.epochs, batches, loss), start=1):
        if isinstance(bilm, Tunable):
            bilm.warm_up()
        scores = [evaluate(head, bilm, task.dev) for head, task in zip(heads, tasks, strict=True)]
        found = ", ".join(named_score(t.kind, x) for t, x in zip(tasks, scores, strict=True))
        say(f"epoch {epoch}: loss {mean:.3f}, development {found}")
        if _merit(scores) >= _merit(best):
            best, kept = scores, [parameter.detach().clone() for parameter in parameters]
    for parameter, value in zip(parameters, kept, strict=True):
        parameter.detach().copy_(value)
    return Fitted(heads, best)


def _merit(scores: list[float]) -> float:
    """A correlation that is undefined, as it is for a single example, counts as none."""
    return fmean(np.nan_to_num(scores))


def evaluate(head: Head, bilm: Layers, examples: list[Example]) -> float:
    return report(head.shape.kind, examples, predict(head, bilm, examples))["score"]


@torch.no_grad()
def predict(head: Head, bilm: Layers, examples: list[Example]) -> list[list[str]]:
    found: dict[int, list[str]] = {}
    for numbers, batch in batches_of(examples):
        labels = head.labels(batch, head.eval()(batch, bilm(batch)))
        found.update(zip(numbers, labels, strict=True))
    return [found.get(i, []) for i in range(len(examples))]


def batches_of(examples: list[Example]) -> Iterator[tuple[list[int], TokenLists]]:
    """Batches of the numbers and the texts of those examples whose every text has tokens."""
    whole = [i for i, example in enumerate(examples) if all(example.texts)]
    joined = [list(chain(*examples[i].texts)) for i in whole]
    for some in by_length(joined, rows=1, tokens=_TOKENS_AT_ONCE):
        numbers = [whole[i] for i in some]
        yield numbers, texts_of(examples[i] for i in numbers)


@torch.no_grad()
def _new_head(
    task: Task,
    bilm: Layers,
    vectors: WordVectors | None,
    options: FitOptions,
    rng: np.random.Generator,
) -> Head:
    text = texts_of(task.train[i] for i in rng.permutation(len(task.train)))
    count = np.cumsum(list(map(len, text))).searchsorted(_TOKENS_AT_ONCE) + 1
    sample = with_vectors(vectors, text[:count], bilm(text[:count]))
    sizes = len(sample), sample.shape[2], options.hidden, options.at_output, options.ulmfit
    shape = HeadShape(
        task.kind, task.labels(), task.words(), *sizes, standardised=True, pairs=task.has_pairs
    )
    if task.kind == SCORES:
        values = [float(example.labels[0]) for example in task.train]
        shape = shape._replace(score_mean=fmean(values), score_deviation=pstdev(values) or 1)
    head = Head(shape, options.dropout, vectors).to(sample.device)
    assert head.standardiser is not None
    head.standardiser.measure(sample)
    return head


def _groups(top: list[Tensor], bilm: Layers, options: FitOptions) -> list[Group]:
    peak, layers = options.learning_rate, [top]
    if isinstance(bilm, Tunable):
        layers = [top + tensors_of(bilm.softmax), *bilm.from_the_top()]
    if options.ulmfit:  # gradual unfreezing: one more layer in each epoch
        return layered(layers, peak, options.epochs, list(range(len(layers))))
    below = [Group(layer, slanted(peak / _BILM_SLOWER, options.epochs)) for layer in layers[1:]]
    return [Group(layers[0], slanted(peak, options.epochs)), *below]


def _adapt(bilm: Tunable, tasks: list[Task], options: FitOptions, say: Say) -> None:
    """Train the language model on the tasks' own text, with the span objective if asked."""
    torch.manual_seed(options.seed)
    rng, epochs = np.random.default_rng(options.seed), options.adapt_epochs
    like = bilm.softmax.weight
    predictor = SpanPredictor(like.shape[1]).to(like.device)
    layers = [[*tensors_of(bilm.softmax), *predictor.parameters()], *bilm.from_the_top()]
    # A new softmax's first gradients would only damage the layers below.
    thawed_at = [0.0] + [epochs / 5 * bilm.has_new_softmax] * (len(layers) - 1)

    def loss(numbered: tuple[int, list[Example]]) -> Tensor:
        kind, examples = tasks[numbered[0]].kind, numbered[1]
        batch = texts_of(examples)
        _, top = bilm.read(batch)
        value = bilm.language_loss(batch, top, rng)
        if options.span_objective:
            tags = (x.labels for x in examples for _ in x.texts)
            known = ([span.tokens for span in spans_of(kind, x)] for x in tags)
            spans = [choose_spans(len(x), own, rng) for x, own in zip(batch, known, strict=True)]
            states, places = predictor(top, list(map(len, batch)), spans)
            targets = bilm.softmax.vocabulary.marked_ids(batch)[places]
            value = value + bilm.word_loss(states, targets, rng)
        return value

    batches = partial(shuffled_batches, [task.train for task in tasks], options.batch_size, rng)
    groups = layered(layers, options.learning_rate, epochs, thawed_at)
    for epoch, mean in enumerate(epochs_of(groups, epochs, batches, loss), start=1):
        bilm.warm_up()
        say(f"adapting, epoch {epoch}: loss {mean:.3f}")
