from flash_elmo.checkpoints import seeded
from flash_elmo.cli import main
from flash_elmo.diagnostics import measure
from flash_elmo.diagnostics.synthetic import synthetic_text


def test_bench_has_a_row_for_each_precision(odd_folder, capsys, monkeypatch):
    monkeypatch.setattr(measure, "peak_flops", lambda precision: 1e11)
    assert main(["bench", "--model", str(odd_folder), "--max-tokens", "200"]) == 0
    rows = [line.split() for line in capsys.readouterr().out.splitlines()]
    cosines = {row[1]: float(row[-2]) for row in rows if row[:1] == ["flash-elmo,"]}
    assert list(cosines) == ["fp32", "bf16", "int16", "int8"]
    assert cosines["fp32"] == 1 > cosines["bf16"] > cosines["int8"] > 0.99


def test_the_work_that_a_text_needs():
    weights = seeded.checkpoint(seeded.Shape(10, 4, 1, 2, ((3, 6),))).weights()
    word, window = 2 * 6 * 6 + 6 * 4 + 2 * 4 * 40, 3 * 2 * 6
    second_input, steps = 2 * 4 * 40, 4 * (4 * 40 + 10 * 4)
    text = [["ab", "c", "ab"], ["c"]]
    assert measure.needed_flops(weights, text) == 2 * (
        2 * word + 7 * window + 4 * (second_input + steps)
    )
    assert measure.needed_bytes(weights, text) == 4 * (word + 2 * second_input + 4 * steps)


def test_synthetic_text_is_like_web_text():
    tokens = [token for sentence in synthetic_text(2001) for token in sentence]
    assert 11 < len(tokens) / 2001 < 14
    assert 0.18 < len(set(tokens)) / len(tokens) < 0.26
