"""What the task models are given. Each makes (layers, tokens, width) for every sentence."""

import functools
import sys
import zlib
from itertools import chain, islice
from pathlib import Path

import numpy as np
import torch

from flash_elmo import load
from flash_elmo.backends import placed
from flash_elmo.checkpoints.options import parse_options
from flash_elmo.checkpoints.sources import read_model
from flash_elmo.checkpoints.writer import options_of
from flash_elmo.formats.text import read_sentences
from flash_elmo.model import Model
from flash_elmo.settings import DEFAULT_MODEL, Settings
from flash_elmo.training.initial import fresh_weights
from flash_elmo.transfer.bilms import Embed
from flash_elmo.transfer.word_vectors import read_word_vectors

NONE, WORD2VEC, UNTRAINED = "no vectors", "word2vec", "untrained biLM"
MINI, TOP, DISTILBERT = "`mini`", "`mini`, top layer", "DistilBERT"
BOTH = "`mini` and word2vec"
BASELINES = NONE, WORD2VEC, UNTRAINED
Batch = list[list[str]]


def train_word2vec(news: Path, file: Path, sentences: int | None) -> None:
    """Skip-gram with a narrow window, which suits tagging, as wide as one half of `mini`."""
    from gensim.models import Word2Vec

    text = chain.from_iterable(map(read_sentences, sorted(news.glob("train-*.txt.gz"))))
    corpus = list(islice(text, sentences))
    model = Word2Vec(corpus, vector_size=192, sg=1, window=3, min_count=2, hashfxn=_hash)
    model.wv.save_word2vec_format(str(partial := file.with_suffix(".partial")), binary=True)
    partial.replace(file)


def embedder(name: str, word2vec: Path) -> Embed:
    if name == NONE:
        return lambda batch: [np.zeros((1, len(tokens), 0), np.float32) for tokens in batch]
    if name == WORD2VEC:
        vectors = read_word_vectors(word2vec)
        return lambda batch: [vectors(tokens)[None] for tokens in batch]
    if name == DISTILBERT:
        return _distilbert()
    if name == UNTRAINED:
        options = parse_options(options_of(read_model(DEFAULT_MODEL)), DEFAULT_MODEL)
        return Model(name, placed(fresh_weights(options, seed=0), "cpu"), Settings()).embed
    model = load()
    return (lambda batch: [x[-1:] for x in model.embed(batch)]) if name == TOP else model.embed


def _hash(word: str) -> int:
    return zlib.crc32(word.encode())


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
