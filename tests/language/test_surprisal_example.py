import math
import runpy
import sys

import numpy as np
import pandas as pd
import pytest

from flash_elmo import load
from tests.helpers import ROOT


@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_a_spreadsheets_table_gets_each_words_surprisal(tmp_path, monkeypatch, separator):
    first, second = ["None", "said", '"no,', 'thanks."'], ["Zyzzyvas", "don\u2019t", "bite"]
    rows = [*(("01", "b", x) for x in first), ("", "", ""), *(("01", "a", x) for x in second)]
    given, source, target = pd.DataFrame(rows), tmp_path / "in.csv", tmp_path / "out.csv"
    given.columns = ["item", "condition", "word"]
    given.to_csv(source, sep=separator, index=False, encoding="utf-8-sig", lineterminator="\r\n")
    monkeypatch.setattr(sys, "argv", ["", str(source), str(target), "item", "condition"])
    runpy.run_path(str(ROOT / "examples" / "surprisal.py"))

    assert pd.read_csv(target, dtype=str, na_filter=False).iloc[:, :3].equals(given)
    table = pd.read_csv(target).drop(index=4)
    found = load().score_tokens([" ".join(first), " ".join(second)], tokenize=True)
    assert " ".join(found[0].tokens + found[1].tokens) == (
        'None said " no , thanks . " Zyzzyvas don \'t bite'
    )
    for name, unit in ("forward", -math.log(2)), ("backward", -math.log(2)), ("unknown", 1):
        terms = np.concatenate([getattr(own, name) for own in found]) / unit
        wanted = np.add.reduceat(terms, [0, 1, 2, 5, 8, 9, 11])
        np.testing.assert_allclose(table[name], wanted, rtol=0, atol=1e-4)
