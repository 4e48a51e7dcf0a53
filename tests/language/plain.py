"""The language model in float64, one sentence at a time."""

import torch

from flash_elmo import reference
from flash_elmo.characters import word_ids
from flash_elmo.checkpoints.sources import read_with_softmax
from tests.helpers import exact


def plain_terms(folder, sentence, before=()):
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
    return (
        [float(ahead[t, ids[t + 1]]) for t in steps],
        [float(behind[t + 1, ids[t]]) for t in steps],
    )


def plain_scores(folder, sentence, before=()):
    return list(map(sum, plain_terms(folder, sentence, before)))
