import json

import pytest
from torch import as_tensor as view

from flash_elmo import load
from flash_elmo.backends import cpu
from flash_elmo.backends.cpu.forward import CpuForward
from flash_elmo.checks import self_check
from flash_elmo.cli import main

FAULTS = {
    "char_conv": lambda out, arguments: view(out)[-1, -1].add_(1e-3),
    "highway": lambda out, arguments: view(out)[-1, -1].add_(1e-3),
    "linear": lambda out, arguments: view(arguments[3])[0, 0].add_(1e-3),
    "lstm": lambda out, arguments: view(out)[-1, -1, -1].fill_(float("nan")),
}


def corrupt(monkeypatch, kernel, fault):
    sound = getattr(CpuForward, kernel)

    def corrupted(*arguments):
        out = sound(*arguments)
        fault(out, arguments)
        return out

    monkeypatch.setattr(CpuForward, kernel, corrupted)


def report(capsys, folder):
    status = main(["validate", "--model", str(folder), "--json"])
    return status, json.loads(capsys.readouterr().out)


def test_every_target_passes(odd_folder, capsys):
    status, found = report(capsys, odd_folder)
    assert (status, found["ok"], found["tokens"]) == (0, True, 300)
    assert {row["backend"] for row in found["checks"]} == {f"cpu/{t}/fp32" for t in cpu.targets()}


@pytest.mark.parametrize("kernel", FAULTS)
def test_a_corrupted_kernel_is_caught_and_named(odd_folder, capsys, monkeypatch, kernel):
    corrupt(monkeypatch, kernel, FAULTS[kernel])
    status, found = report(capsys, odd_folder)
    failed = [row["check"] for row in found["checks"] if not row["ok"]]
    assert (status, found["ok"]) == (1, False)
    assert failed[0].startswith(kernel)


def test_a_corrupted_state_is_caught(odd_folder, capsys, monkeypatch):
    corrupt(monkeypatch, "lstm", lambda out, arguments: view(arguments[5]).mul_(0.9))
    assert main(["validate", "--model", str(odd_folder)]) == 1
    lines = capsys.readouterr().out.splitlines()
    assert any("carried" in line and line.endswith("MISMATCH") for line in lines)


def test_first_use_refuses_a_corrupted_kernel(odd_folder, monkeypatch):
    corrupt(monkeypatch, "highway", lambda out, arguments: view(out).mul_(1.01))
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
