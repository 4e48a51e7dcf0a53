"""Other libraries' own models, in their published shapes. Only Resemblyzer's is trained.

Each function builds its models in the current folder. It gives, for each way of using them, the
object that a user holds and a function that returns its results.
"""

import string
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..packages import installed

Text = list[list[str]]
Uses = dict[str, tuple[Any, Callable[[Any], Any]]]
_TAGS = "O", "S-PER", "S-LOC", "S-ORG"


def folders(library: str) -> list[Path]:
    """Where the library is. fastai's text models need no torchvision, which would change torch."""
    if library == "fastai":
        fast = "fastcore", "fastdownload", "fastprogress", "fasttransform", "plum-dispatch<2.10"
        needs = installed(*fast, "cloudpickle", "pandas", "pyyaml", "spacy<4", dependencies=True)
        return [installed("fastai==2.8.12"), needs]
    if library == "resemblyzer":
        needs = installed("librosa", "webrtcvad-wheels", dependencies=True)
        return [installed("resemblyzer==0.1.4"), needs]
    pinned = {"flair": "flair==0.15.1", "stanza": "stanza==1.15.1"}
    return [installed(pinned[library], dependencies=True)]


def flair(text: Text) -> Uses:
    from flair.data import Dictionary, Sentence
    from flair.embeddings import FlairEmbeddings, StackedEmbeddings
    from flair.models import LanguageModel, SequenceTagger

    def dictionary(items: Any) -> Dictionary:
        found = Dictionary()
        for item in items:
            found.add_item(item)
        return found

    def embed(model: Any) -> list[torch.Tensor]:
        model.embed(sentences := list(map(Sentence, text)))
        return [token.embedding for sentence in sentences for token in sentence]

    def tag(model: Any) -> list[Any]:
        model.predict(sentences := list(map(Sentence, text)))
        return [
            (label.value, label.score) for x in sentences for token in x for label in token.labels
        ]

    letters = dictionary(string.printable)
    both = [FlairEmbeddings(LanguageModel(letters, way, 2048, 1).eval()) for way in (True, False)]
    tagger = SequenceTagger(
        StackedEmbeddings(both), dictionary(["NOUN", "VERB", "ADJ", "X"]), "pos"
    ).eval()
    return {"flair's character model": (both[0], embed), "a flair tagger": (tagger, tag)}


def stanza(text: Text) -> Uses:
    from stanza import Document, Pipeline
    from stanza.models import charlm, ner_tagger
    from stanza.models.common.char_model import CharacterLanguageModel
    from stanza.models.common.vocab import CharVocab
    from stanza.models.ner.data import DataLoader
    from stanza.models.ner.trainer import Trainer

    vocabulary = {"char": CharVocab([list(string.printable)])}
    for way in "forward", "backward":
        model = CharacterLanguageModel(charlm.parse_args([]), vocabulary, False, way == "forward")
        model.eval()
        model.save(f"./{way}.pt")
    flags = "--shorthand en_test --word_emb_dim 0 --charlm --char_hidden_dim 1024"
    files = "--charlm_forward_file forward.pt --charlm_backward_file backward.pt"
    options = ner_tagger.parse_args(f"{flags} {files}".split())
    labelled = Document([[{"text": "a", "ner": tag} for tag in _TAGS]])
    Trainer(options, DataLoader(labelled, 32, options).vocab, device="cpu").save("ner.pt")
    Path("resources.json").write_text("{}")
    pipeline = Pipeline(
        dir=".",
        processors="tokenize,ner",
        download_method=None,
        allow_unknown_language=True,
        verbose=False,
        tokenize_pretokenized=True,
        ner_model_path="ner.pt",
        ner_forward_charlm_path="forward.pt",
        ner_backward_charlm_path="backward.pt",
    )
    return {
        "Stanza's character model": (model, lambda x: x.build_char_representation(text)),
        "a Stanza pipeline for entities": (
            pipeline,
            lambda x: [token.ner for token in x(text).iter_tokens()],
        ),
    }


def fastai(text: Text) -> Uses:
    from fastai.text.all import (
        AWD_LSTM,
        Datasets,
        LMDataLoader,
        Numericalize,
        language_model_learner,
    )

    def predict(learner: Any) -> Any:
        with learner.no_bar():
            return learner.get_preds()[0]

    splits = [list(range(len(text)))] * 2
    data = Datasets(text, [[Numericalize(min_freq=1)]], splits=splits, dl_type=LMDataLoader)
    loaders = data.dataloaders(bs=8, num_workers=0, shuffle=False)
    learner = language_model_learner(loaders, AWD_LSTM, pretrained=False)
    return {"a fastai learner's predictions": (learner, predict)}


def resemblyzer(_: Text) -> Uses:
    from resemblyzer import VoiceEncoder

    seconds = np.arange(160_000) / 16_000
    phase = 2 * np.pi * np.cumsum(130 + 30 * np.sin(4 * seconds)) / 16_000
    hum = sum(np.sin(n * phase) / n for n in range(1, 25)) * np.sin(9 * seconds) ** 2
    voice = np.float32(0.05 * hum + np.random.default_rng(0).normal(0, 1e-3, len(hum)))
    encoder = VoiceEncoder("cpu", verbose=False)
    return {"Resemblyzer on ten seconds of sound": (encoder, lambda x: x.embed_utterance(voice))}


LIBRARIES = {function.__name__: function for function in (flair, stanza, fastai, resemblyzer)}
