"""ELMo as a step of a scikit-learn pipeline. Pickles name this class, so it must not move."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from ..checkpoints.sources import Source, has_secrets
from ..model import Model, load
from ..text import VERSION, Tokenizer, language_code
from .inputs import Residues, Texts, records_of


class ElmoVectorizer(TransformerMixin, BaseEstimator):
    """One row for each raw text or protein sequence: the mean of its tokens' vectors.

    `model` is anything that `flash_elmo.load` takes, or a model that it returned, which
    is how to choose a device, a precision or a warm-up. `input` is "text" or "protein". `layers`
    is as for `embed`, and with "all" they stand side by side. `language` chooses the tokeniser's
    rules, and with None a text is only split at white space. A list of tokens is read as it is.
    """

    _tokenizer_version = 1  # of the pickles that were fitted without one

    def __init__(
        self,
        model: Source | Model = "mini",
        input: str = "text",
        *,
        layers: str | int = "average",
        language: str | None = "en",
    ) -> None:
        self.model, self.input, self.layers, self.language = model, input, layers, language

    def fit(self, X: Texts, y: object = None) -> "ElmoVectorizer":
        """Load the model. Nothing is learnt from the texts."""
        if self.input not in ("text", "protein"):
            raise ValueError(f"input must be 'text' or 'protein', not {self.input!r}.")
        if self.language:
            language_code(self.language)  # to refuse what is no language
        model = self.model if isinstance(self.model, Model) else load(self.model)
        model.embed([], self.layers)  # to refuse a layer that it lacks
        self.model_, self._tokenizer_version = model, VERSION
        return self

    def transform(self, X: Texts) -> np.ndarray:
        """(texts, features) in float32. A text without tokens gets zeros."""
        check_is_fitted(self)
        if getattr(X, "shape", ())[1:] == (1,):  # as a ColumnTransformer gives for ["text"]
            X = np.asarray(X, object)[:, 0]
        records = records_of(X, "X", Residues() if self.input == "protein" else self._tokenizer())
        vectors = self.model_.embed([x.tokens for x in records], self.layers, "mean")
        return vectors.reshape(len(records), self._width())

    def get_feature_names_out(self, input_features: object = None) -> np.ndarray:
        check_is_fitted(self)
        return np.array([f"elmovectorizer{i}" for i in range(self._width())], object)

    def _tokenizer(self) -> Tokenizer:
        """Before version 3 of the rules, a language was taken as it was spelled."""
        if not self.language:
            return Tokenizer()
        stored = self.language.lower() if self._tokenizer_version < 3 else None
        return Tokenizer(language_code(self.language, stored), self._tokenizer_version)

    def __getstate__(self) -> dict[str, Any]:
        """A URL with a password or a token gives way to the model itself."""
        state = dict(super().__getstate__())
        if not isinstance(self.model, Model) and has_secrets(self.model):
            state["model"] = state.get("model_") or load(self.model, softmax=False)
        return state

    def _width(self) -> int:
        return int(np.prod(self.model_.embed([], self.layers, "mean").shape[1:]))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.two_d_array = True, False
        tags.transformer_tags.preserves_dtype = []
        return tags
