import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

from flash_elmo import load
from flash_elmo.transfer import ElmoVectorizer
from tests.helpers import DATA, assert_close, assert_identical

TINY = DATA / "tiny"
TEXTS = ["It\u2019s here, now.", "", "Two"]
TOKENS = [["It", "'s", "here", ",", "now", "."], [], ["Two"]]


@pytest.mark.parametrize("layers", ["average", "all", 1])
def test_a_row_is_the_mean_of_its_tokens(layers):
    vectorizer = ElmoVectorizer(TINY, layers=layers).fit(TEXTS)
    wanted = load(TINY).embed(TOKENS, layers, "mean").reshape(3, -1)
    column = np.array(TEXTS, object)[:, None]
    for texts in TEXTS, iter(TEXTS), np.array(TEXTS), column, TOKENS:
        assert_identical(vectorizer.transform(texts), wanted)
    assert vectorizer.transform([]).shape == (0, len(vectorizer.get_feature_names_out()))
    assert_identical(
        pickle.loads(pickle.dumps(vectorizer)).transform(TEXTS[::-1]), wanted[::-1].copy()
    )


def test_proteins_and_a_loaded_model():
    (model := load(TINY)).warm_up([list("GAW")])
    vectorizer = clone(ElmoVectorizer(model, input="protein"))
    wanted = model.embed([list("MKV")] * 2, "average", "mean")
    assert_identical(vectorizer.fit_transform(["MKV", "mk\nv"]), wanted)
    with pytest.raises(ValueError, match=r"X\[0\] has '>', which is not a residue"):
        vectorizer.transform([">P1\nMKV"])


@pytest.mark.parametrize(
    "name",
    [
        "check_estimator_cloneable",
        "check_estimator_repr",
        "check_estimator_tags_renamed",
        "check_valid_tag_types",
        "check_mixin_order",
        "check_no_attributes_set_in_init",
        "check_parameters_default_constructible",
        "check_do_not_raise_errors_in_init_or_set_params",
        "check_get_params_invariance",
        "check_set_params",
        "check_transformers_unfitted",
    ],
)
def test_scikit_learns_checks_that_need_no_numbers(name):
    getattr(estimator_checks, name)("ElmoVectorizer", ElmoVectorizer())


@pytest.mark.filterwarnings("ignore:Can't test estimator")
def test_it_tells_scikit_learn_that_it_takes_strings():
    estimator_checks.check_estimator(ElmoVectorizer())


def test_in_a_search_over_a_table():
    table = np.array(
        [[f"{word} " * (1 + i), i] for i in range(4) for word in ("aaaa", "Zq")], object
    )
    columns = ColumnTransformer([("elmo", ElmoVectorizer(TINY), 0)])
    grid = {"columntransformer__elmo__layers": [0, "top"]}
    search = GridSearchCV(make_pipeline(columns, LogisticRegression(C=1e4)), grid, cv=2)
    assert search.fit(table, [0, 1] * 4).best_score_ == 1


def test_a_stored_vectorizer_opens():
    """Never remake this file."""
    vectorizer = pickle.loads((DATA / "pickles/vectorizer-1.pkl").read_bytes())
    assert_close(vectorizer.transform(TEXTS), load(TINY).embed(TOKENS, "average", "mean"))


def test_bad_input():
    with pytest.raises(NotFittedError):
        ElmoVectorizer().transform(TEXTS)
    for options in {"input": "dna"}, {"layers": 7}:
        with pytest.raises(ValueError, match=f"{next(iter(options))} must be"):
            ElmoVectorizer(TINY, **options).fit(TEXTS)
    for wrong, message in [
        ("One text.", "not one str"),
        (["a", np.nan], r"X\[1\] must be a str or a list of them, not nan"),
        (np.array([["a", "b"]]), "one column of texts"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            ElmoVectorizer(TINY).fit_transform(wrong)
