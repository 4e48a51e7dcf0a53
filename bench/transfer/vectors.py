"""What the task models are given. Each makes (layers, tokens, width) for every sentence."""

import functools
import sys
import zlib
from itertools import chain, islice
from pathlib import Path

import numpy as np
import torch

from flash_elmo import load
from flash_elmo.backends import Settings
from flash_elmo.checkpoints.options import parse_options
from flash_elmo.checkpoints.sources import DEFAULT, read_model
from flash_elmo.checkpoints.writer import options_of
from flash_elmo.engine import open_engine
from flash_elmo.formats.text import read_sentences
from flash_elmo.training.initial import fresh_weights
from flash_elmo.transfer.bilms import Embed

NONE, WORD2VEC, UNTRAINED = "no vectors", "word2vec", "untrained biLM"
MINI, TOP, INT8, DISTILBERT = "`mini`", "`mini`, top layer", "`mini`, int8", "DistilBERT"
BOTH = "`mini` and word2vec"
BASELINES = NONE, WORD2VEC, UNTRAINED
Batch = list[list[str]]


def train_word2vec(news: Path, file: Path, sentences: int | None) -> None:
    """Skip-gram with a narrow window, which suits tagging, as wide as one half of `mini`."""
    from gensim.models import Word2Vec

    text = chain.from_iterable(map(read_sentences, sorted(news.glob("train-*.txt.gz"))))
    corpus = list(islice(text, sentences))
    model = Word2Vec(corpus, vector_size=192, sg=1, window=3, min_count=2, hashfxn=_hash)
    with (partial := file.with_suffix(".partial")).open("wb") as out:
        np.savez(out, words=model.wv.index_to_key, vectors=model.wv.vectors)
    partial.replace(file)


def embedder(name: str, word2vec: Path) -> Embed:
    if name == NONE:
        return lambda batch: [np.zeros((1, len(tokens), 0), np.float32) for tokens in batch]
    if name == WORD2VEC:
        return _looked_up(word2vec)
    if name == BOTH:
        ours, theirs = embedder(MINI, word2vec), _looked_up(word2vec)
        return lambda batch: [
            np.concatenate([layers, words.repeat(len(layers), axis=0)], axis=2)
            for layers, words in zip(ours(batch), theirs(batch), strict=True)
        ]
    if name == DISTILBERT:
        return _distilbert()
    if name == UNTRAINED:
        options = parse_options(options_of(read_model(DEFAULT)), DEFAULT)
        return open_engine(fresh_weights(options, seed=0), torch.device("cpu"), Settings()).embed
    model = load(precision="int8" if name == INT8 else "fp32")
    return (lambda batch: [x[-1:] for x in model.embed(batch)]) if name == TOP else model.embed


def _hash(word: str) -> int:
    return zlib.crc32(word.encode())


def _looked_up(file: Path) -> Embed:
    """A word that is absent is tried in any letter case, and is otherwise zero."""
    with np.load(file) as stored:
        words, table = stored["words"].tolist(), np.pad(stored["vectors"], [(0, 1), (0, 0)])
    rows = {word: i for i, word in enumerate(words)}
    folded = {word.lower(): rows[word] for word in reversed(words)}  # the commonest wins
    return lambda batch: [
        table[None, [rows.get(x, folded.get(x.lower(), -1)) for x in tokens]] for tokens in batch
    ]


def _distilbert() -> Embed:
    """Every layer, and for each word its first piece."""
    # transformers would take this repository's kernels/ for the package of that name.
    sys.modules["kernels"] = None
    from transformers import AutoModel, AutoTokenizer

    name = "distilbert/distilbert-base-uncased"
    model = AutoModel.from_pretrained(name, use_kernels=False).eval()
    tokenizer = AutoTokenizer.from_pretrained(name)
    encode = functools.partial(
        tokenizer, is_split_into_words=True, padding=True, truncation=True, return_tensors="pt"
    )

    @torch.inference_mode()
    def embed(sentences: Batch) -> list[np.ndarray]:
        lengths = list(map(len, encode(sentences, padding=False, return_tensors=None).input_ids))
        found, order = {}, sorted(range(len(sentences)), key=lengths.__getitem__)
        for start in range(0, len(order), 32):
            numbers = order[start : start + 32]
            pieces = encode([sentences[i] for i in numbers])
            states = model(pieces.input_ids, pieces.attention_mask, output_hidden_states=True)
            layers = torch.stack(states.hidden_states).numpy()
            for row, i in enumerate(numbers):
                first = {word: at for at, word in reversed([*enumerate(pieces.word_ids(row))])}
                found[i] = layers[:, row, [first.get(w, 0) for w in range(len(sentences[i]))]]
        return [found[i] for i in range(len(sentences))]

    return embed
