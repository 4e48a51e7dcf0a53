"""The language model in float64, one sentence at a time."""

import math
from collections import Counter, defaultdict
from itertools import chain

import torch

from flash_elmo import reference
from flash_elmo.characters import word_ids
from flash_elmo.checkpoints.sources import read_with_softmax
from tests.helpers import exact


def plain_spelling(known, word):
    """The log-probability of a word's bytes and its end, by Witten-Bell interpolation."""

    def steps(word):
        spelled = ["start", "start", *word.encode(), "end"]
        return [(tuple(spelled[i - 2 : i]), spelled[i]) for i in range(2, len(spelled))]

    after = defaultdict(Counter)
    for context, byte in chain.from_iterable(map(steps, known)):
        for dropped in range(3):
            after[context[dropped:]][byte] += 1
    total = 0
    for context, byte in steps(word):
        probability = 1 / 256
        for seen in filter(None, (after[context[dropped:]] for dropped in (2, 1, 0))):
            probability = (seen[byte] + len(seen) * probability) / (seen.total() + len(seen))
        total += math.log(probability)
    return total


def plain_terms(folder, sentence, before=(), unknown="spell"):
    """Each direction's terms in the text's order, with its closing mark's, after `before`."""
    (encoder, stack), (weight, bias, vocabulary) = exact(read_with_softmax(folder))
    cells, width = stack.layers[0][0].projection.shape
    state = tuple(torch.zeros(2, 1, 2 * n).double() for n in (width, cells))
    for tokens in (*before, sentence):
        marked = ["<S>", *tokens, "</S>"]
        x = reference.word_vectors(torch.from_numpy(word_ids(marked, 50)), encoder)
        layers, state = reference.bilm(x, torch.tensor([len(x)]), state, stack)
    ahead, behind = ((half @ weight.T + bias).log_softmax(1) for half in layers[-1].chunk(2, 1))
    ids = [vocabulary.words.index(w if w in vocabulary.words else "<UNK>") for w in marked]
    steps = range(len(ids) - 1)
    spelled = [unknown == "spell" and word not in vocabulary.words for word in marked]
    spelling = [
        spelled[t] and plain_spelling(vocabulary.words[3:], w) for t, w in enumerate(marked)
    ]
    return (
        [float(ahead[t, ids[t + 1]]) + spelling[t + 1] for t in steps],
        [float(behind[t + 1, ids[t]]) + spelling[t] for t in steps],
    )


def plain_scores(folder, sentence, before=(), unknown="spell"):
    return list(map(sum, plain_terms(folder, sentence, before, unknown)))
