import math
import runpy
import sys

import numpy as np
import pandas as pd
import pytest

from flash_elmo import load
from tests.helpers import ROOT


def run(monkeypatch, *arguments):
    monkeypatch.setattr(sys, "argv", ["", *map(str, arguments)])
    runpy.run_path(str(ROOT / "examples" / "surprisal.py"))


@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_a_spreadsheets_table_gets_each_words_surprisal(tmp_path, monkeypatch, separator):
    first, second = ["None", "said", '"no,', 'thanks."'], ["Zyzzyvas", "don\u2019t", "bite"]
    rows = [*(("01", "b", x) for x in first), ("", "", ""), *(("01", "a", x) for x in second)]
    given, source, target = pd.DataFrame(rows), tmp_path / "in.csv", tmp_path / "out.csv"
    given.columns = ["item", "condition", "word"]
    given.to_csv(source, sep=separator, index=False, encoding="utf-8-sig", lineterminator="\r\n")
    run(monkeypatch, source, target, "item", "condition")

    given = given.drop(index=4).reset_index(drop=True)
    assert pd.read_csv(target, dtype=str, na_filter=False).iloc[:, :3].equals(given)
    table = pd.read_csv(target)
    found = load().score_tokens([" ".join(first), " ".join(second)], tokenize=True)
    assert " ".join(found[0].tokens + found[1].tokens) == (
        'None said " no , thanks . " Zyzzyvas don \'t bite'
    )
    for name, unit in ("forward", -math.log(2)), ("backward", -math.log(2)), ("unknown", 1):
        terms = np.concatenate([getattr(own, name) for own in found]) / unit
        wanted = np.add.reduceat(terms, [0, 1, 2, 5, 8, 9, 11])
        np.testing.assert_allclose(table[name], wanted, rtol=0, atol=1e-4)


@pytest.mark.filterwarnings("ignore:The quotes in")
@pytest.mark.parametrize("column, flags", [("zone", []), ("Word_Nr", []), ("n", ["--order", "N"])])
def test_quotes_are_text_and_words_follow_their_numbers(tmp_path, monkeypatch, column, flags):
    sentence = 'He said, "We will not go home before the party," and left.'
    words = sentence.split()
    rows = [f"{word}\t{i}\t1\n" for i, word in enumerate(words)]
    source, target, tables = tmp_path / "in.tsv", tmp_path / "out.csv", []
    for order in rows, sorted(rows, key=lambda row: row.split("\t")[1]):
        source.write_text("".join([f"Word\t{column}\titem\n", *order]))
        run(monkeypatch, source, target, "item", *flags)
        tables.append(pd.read_csv(target))
    assert list(tables[0].Word) == words != list(tables[1].Word)
    assert tables[1].sort_values(column, ignore_index=True).equals(tables[0])
    source.write_text("".join([f"Word\t{column}\titem\n", *rows, *rows]))
    with pytest.raises(SystemExit, match="Two words of a text have the same"):
        run(monkeypatch, source, target, "item", *flags)
