import json

import pytest
from torch import as_tensor as view

from flash_elmo import load
from flash_elmo.backends import cpu
from flash_elmo.backends.cpu import layers
from flash_elmo.checks import self_check
from flash_elmo.cli import main

# Each kernel's layer, and what spoils its result.
FAULTS = {
    "char_conv": (layers.CharConv, lambda out: view(out)[-1, -1].add_(1e-3)),
    "highway": (layers.Highway, lambda out: view(out)[-1, -1].add_(1e-3)),
    "linear": (layers.Linear, lambda out: view(out)[0, 0].add_(1e-3)),
    "lstm": (layers.Lstm, lambda out: view(out)[-1, -1, -1].fill_(float("nan"))),
}


def corrupt(monkeypatch, layer, fault, spoiled=lambda out, arguments: out):
    sound = layer.__call__

    def corrupted(*arguments):
        out = sound(*arguments)
        fault(spoiled(out, arguments))
        return out

    monkeypatch.setattr(layer, "__call__", corrupted)


def report(capsys, folder, *flags):
    status = main(["validate", "--model", str(folder), "--json", *map(str, flags)])
    return status, json.loads(capsys.readouterr().out)


def test_every_target_passes(odd_folder, capsys):
    status, found = report(capsys, odd_folder)
    assert (status, found["ok"], found["tokens"]) == (0, True, 300)
    assert {row["backend"] for row in found["checks"]} == {f"cpu/{t}/fp32" for t in cpu.targets()}


@pytest.mark.parametrize("kernel", FAULTS)
def test_a_corrupted_kernel_is_caught_and_named(odd_folder, capsys, monkeypatch, kernel):
    corrupt(monkeypatch, *FAULTS[kernel])
    status, found = report(capsys, odd_folder)
    failed = [row["check"] for row in found["checks"] if not row["ok"]]
    assert (status, found["ok"]) == (1, False)
    assert failed[0].startswith(kernel)


def test_a_corrupted_state_is_caught(odd_folder, capsys, monkeypatch):
    corrupt(monkeypatch, layers.Lstm, lambda c: view(c).mul_(0.9), lambda _, given: given[5])
    assert main(["validate", "--model", str(odd_folder)]) == 1
    lines = capsys.readouterr().out.splitlines()
    assert any("carried" in line and line.endswith("MISMATCH") for line in lines)


def test_first_use_refuses_a_corrupted_kernel(odd_folder, monkeypatch):
    corrupt(monkeypatch, layers.Highway, lambda out: view(out).mul_(1.01))
    monkeypatch.setattr(self_check, "_passed", set())
    with pytest.raises(RuntimeError, match="disagree with the reference"):
        load(odd_folder)


def test_the_users_text(odd_folder, tmp_path, capsys):
    text = tmp_path / "text.txt"
    arguments = ["validate", "--model", str(odd_folder), "--text", str(text)]
    text.write_text("\n \n")
    assert main(arguments) == 2
    assert "has no tokens" in capsys.readouterr().err
    text.write_text("a b\n\nc\n")
    assert main([*arguments, "--precision", "bf16"]) == 0
    assert "3 tokens" in capsys.readouterr().out


@pytest.mark.parametrize("precision, measured", [("fp32", "largest"), ("int8", "relative")])
def test_json_has_the_facts_and_each_tolerance(odd_folder, capsys, precision, measured):
    _, found = report(capsys, odd_folder, "--precision", precision, "--max-tokens", 20)
    assert main(["info", "--model", str(odd_folder), "--precision", precision, "--json"]) == 0
    assert found["info"] == json.loads(capsys.readouterr().out)
    assert min(row["tolerance"] for row in found["checks"]) == (
        0.0447 if precision == "int8" else 1e-4
    )
    assert all(row["ok"] == (row[measured] <= row["tolerance"]) for row in found["checks"])


def test_an_lstm_alone_reads_only_the_start_of_a_long_text(odd_folder, capsys, monkeypatch):
    monkeypatch.setattr("flash_elmo.diagnostics.validate._LSTM_TOKENS", 37)
    assert report(capsys, odd_folder, "--max-tokens", 90)[0] == 0


@pytest.mark.parametrize(
    "name, content, flags, tokens",
    [
        ("a.fasta", ">one\nMKVL\nAA\n>two\nGG\n", [], 8),
        ("a.csv", 'id,text\n1,"a , b"\n2,c\n', [], 4),
        ("a.conll", "a O\nb O\n\nc O\n", [], 3),
        ("a.txt", "Well, it isn't so, is it?\n", ["--tokenize"], 10),
    ],
)
def test_every_format_is_read(odd_folder, tmp_path, capsys, name, content, flags, tokens):
    (tmp_path / name).write_text(content)
    status, found = report(capsys, odd_folder, "--text", tmp_path / name, *flags)
    assert (status, found["tokens"]) == (0, tokens)


def test_a_flag_for_reading_needs_a_file(capsys):
    assert main(["validate", "--tokenize"]) == 2
    assert "--tokenize needs a file" in capsys.readouterr().err
