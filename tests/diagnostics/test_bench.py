"""`flash-elmo bench`, `flash-elmo info` and the runner of `make bench`. No speed is asserted."""

import json
import os
import subprocess
import sys
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bench.pages import write_section
from flash_elmo import load
from flash_elmo.checkpoints import seeded
from flash_elmo.cli import main
from flash_elmo.diagnostics import facts, measure
from flash_elmo.diagnostics.bench import arithmetic, contenders, lineup, sweep, worker, workloads
from flash_elmo.diagnostics.synthetic import synthetic_text
from tests.helpers import DATA, ROOT

LITTLE = "--max-tokens", "60", "--repeat", "2"


@pytest.fixture
def bench(odd_folder, capsys, monkeypatch):
    """Runs the command with every contender in this process, which spares their start-up."""
    monkeypatch.setattr(sweep, "Worker", worker.InProcess)
    monkeypatch.setattr(measure, "wait_for_idle_cores", lambda: None)
    for size in "_ROWS", "_INPUTS", "_OUTPUTS":
        monkeypatch.setattr(arithmetic, size, 32)

    def run(*flags, model=odd_folder, status=0):
        capsys.readouterr()
        assert main(["bench", "--model", str(model), *LITTLE, *map(str, flags)]) == status
        out, err = capsys.readouterr()
        return err if status else json.loads(out) if "--json" in flags else out

    return run


@pytest.fixture
def without(monkeypatch):
    def hide(*packages):
        for name in "find_spec", "installed_version":
            real = getattr(lineup, name)
            monkeypatch.setattr(
                lineup, name, lambda x, real=real: None if x in packages else real(x)
            )

    return hide


def names(report):
    return {result["contender"] for result in report["results"]}


def test_the_sweep(allennlp, bench, odd_folder):
    report = bench("--precision", "fp32,int8", "--batch", "all,1,2", "--json")
    found = {(x["contender"], x["precision"], x["batch"]): x for x in report["results"]}
    kinds = [(name, "fp32") for name in ("AllenNLP", "ONNX Runtime", "flash-elmo Elmo")]
    kinds += [("flash-elmo", "fp32"), ("flash-elmo", "int8")]
    wanted = [(*kind, size) for size in (1, 2, "all") for kind in kinds]
    wanted.remove(("flash-elmo Elmo", "fp32", "all"))
    assert list(found) == wanted and report["notes"] == []
    assert report["info"]["model_sha256"] == load(odd_folder, sha256=True).sha256
    for (name, precision, size), result in found.items():
        assert len(result["tokens_per_second"]) == 2 and result["peak_mb"] > 10
        assert result["tokens"] == found["AllenNLP", "fp32", size]["tokens"]
        assert result["error"]["ok"] and result["error"]["largest"] > 0
        assert (result["error"]["relative"] > 1e-4) == (precision == "int8")
        assert ("latency_ms" in result) == (size == 1)
        if name == "flash-elmo":
            turns = [result["tokens"] / speed for speed in result["tokens_per_second"]]
            stages = result["seconds"]
            assert min(stages.values()) > 0
            assert sum(stages.values()) - stages["reading"] == pytest.approx(sum(turns) / 2)
    assert found["flash-elmo", "fp32", "all"]["tokens"] == 60
    assert {"NumPy", "torch.mm", "ONNX Runtime"} <= set(report["bare_products"][0]["gflops"])


def test_markdown_and_the_chart(bench, without, tmp_path):
    without("allennlp", "onnxruntime")
    chart = tmp_path / "chart.png"
    out = bench("--precision", "int16", "--batch", "1", "--plot", chart)
    assert "| times as fast as plain torch | threads | one at a time |" in out
    assert out.count("| flash-elmo int16 |") == 3
    assert "To time AllenNLP too, run `pip install --no-deps allennlp==2.10.1`." in out
    assert "To time ONNX Runtime too, run `pip install onnx onnxruntime`." in out
    assert chart.read_bytes().startswith(b"\x89PNG")
    assert "--force" in bench("--plot", chart, status=2)


def test_a_rival_with_other_vectors_is_not_timed(bench, without, monkeypatch):
    without("allennlp")
    sound = contenders.Exported.embed
    monkeypatch.setattr(contenders.Exported, "embed", lambda *x: [y + 1e-3 for y in sound(*x)])
    report = bench("--precision", "int8", "--batch", "1,2", "--json")
    assert names(report) == {"plain torch", "flash-elmo"}
    assert report["notes"][-1].startswith("ONNX Runtime is left out: its vectors are not those")


def test_wrong_vectors_of_ours_end_the_run(bench, without, monkeypatch):
    without("torch", "onnx")
    monkeypatch.setattr(lineup, "FP32_KERNELS", "another yardstick")
    sound = contenders.Loaded.embed
    monkeypatch.setattr(contenders.Loaded, "embed", lambda *x: [y + 1e-3 for y in sound(*x)])
    assert "flash-elmo failed in fp32: its vectors" in bench("--precision", "fp32", status=2)


def test_a_packed_model_on_proteins(bench, tmp_path):
    (tmp_path / "a.fasta").write_text(">one\nMKVL\nAA\n>two\nGG\n")
    packed = DATA / "packed" / "tiny-1.int8.h5"
    report = bench("--text", tmp_path / "a.fasta", "--json", model=packed)
    assert report["text"] == {"sentences": 2, "tokens": 8}
    assert [(x["precision"], x["error"]) for x in report["results"]] == [("int8", None)] * 3
    assert "cannot run in fp32" in bench("--precision", "fp32", model=packed, status=2)


def test_a_model_that_no_rival_can_run(bench):
    report = bench("--precision", "fp32", "--batch", "2", "--json", model=DATA / "manylangs")
    assert names(report) == {"plain torch", "flash-elmo"}
    assert all(result["error"]["ok"] for result in report["results"])


@pytest.mark.parametrize(
    "flags, cause",
    [
        (["--threads", "1,100000"], "may use only"),
        (["--precision", "fp16"], "no fp16 kernels"),
        (["--plot", "chart.txt"], "must end in .png"),
        (["--force"], "without --plot"),
    ],
)
def test_refusals(bench, flags, cause):
    assert cause in bench(*flags, status=2)


def test_a_worker_has_its_own_threads_and_reports_its_failures():
    with worker.Worker(partial(os.getenv, "OMP_NUM_THREADS"), threads=7) as held:
        held.wait_until_made()
        assert held.call("__add__", "!") == "7!"
        with pytest.raises(RuntimeError, match=r"^ValueError: substring not found"):
            held.call("index", "8")
    ended = pytest.raises(RuntimeError, match="ended with status 3")
    with worker.Worker(partial(os._exit, 3), threads=1) as held, ended:
        held.wait_until_made()


@pytest.mark.slow
def test_real_processes_without_torch(odd_folder, tmp_path):
    hide = "import sys; sys.modules['torch'] = None\n"
    (tmp_path / "sitecustomize.py").write_text(hide)
    command = [sys.executable, "-m", "flash_elmo", "bench", "--model", odd_folder, *LITTLE]
    out = subprocess.check_output(
        [*command, "--threads", "1", "--batch", "2", "--json"],
        env=os.environ | {"PYTHONPATH": str(tmp_path)},
    )
    report = json.loads(out)
    assert names(report) == {"ONNX Runtime", "flash-elmo"} and report["info"]["threads"] == 1
    assert [x["error"] and x["error"]["ok"] for x in report["results"]] == [True, None, True, True]
    assert "pip install torch" in report["notes"][0]


@given(st.lists(st.integers(1, 30), min_size=1, max_size=300), st.sampled_from([1, 2, 64, "all"]))
def test_every_contender_is_timed_on_the_same_sentences(lengths, size):
    text = [[str(i)] * length for i, length in enumerate(lengths)]
    ours, theirs = (workloads.timed_calls(text, size, any_amount) for any_amount in (True, False))
    sentences = [sentence for batch in ours for sentence in batch]
    assert sorted(sentences) == sorted(sentence for batch in theirs for sentence in batch)
    assert sentences == [sentence for sentence in text if sentence in sentences]
    assert {len(batch) for batch in ours} == {len(text) if size == "all" else min(size, len(text))}


def test_the_arithmetic_that_a_text_needs(tmp_path):
    seeded.write(tmp_path, seeded.Shape(10, 4, 1, 2, ((3, 6),)))
    word, window = 2 * 6 * 6 + 6 * 4 + 2 * 4 * 40, 3 * 2 * 6
    second_input, steps = 2 * 4 * 40, 4 * (4 * 40 + 10 * 4)
    calls = [[["ab", "c", "ab"], ["c"]]]
    assert arithmetic.needed_flops(load(tmp_path).info, calls) == 2 * (
        2 * word + 7 * window + 4 * (second_input + steps)
    )


def test_synthetic_text_is_like_web_text():
    tokens = [token for sentence in synthetic_text(2001) for token in sentence]
    assert 11 < len(tokens) / 2001 < 14
    assert 0.18 < len(set(tokens)) / len(tokens) < 0.26


def test_info(odd_folder, capsys):
    command = ["info", "--model", str(odd_folder), "--precision", "int16"]
    model = load(odd_folder, precision="int16", sha256=True)
    assert main([*command, "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert found.items() >= (model.info | {"model_sha256": model.sha256}).items()
    assert main(command) == 0
    assert ["precision", "int16"] in map(str.split, capsys.readouterr().out.splitlines())


def test_a_name_stays_on_its_line():
    assert list(facts.lines({"model": "a\n```\x1b"})) == [r"model  'a\n```\x1b'"]


def test_a_section_is_written_without_losing_the_others(tmp_path):
    (page := tmp_path / "page.md").write_text("Top\n")
    for section, text in ("a", "one\n"), ("b", "two\n"), ("a", "three\n"):
        write_section(page, section, text)
    assert page.read_text() == (
        "Top\n\n<!-- a -->\nthree\n<!-- end of a -->\n\n<!-- b -->\ntwo\n<!-- end of b -->\n"
    )


@pytest.mark.slow
def test_a_part_of_make_bench_runs():
    command = [sys.executable, "-m", "bench", "corpus", "--quick"]
    assert "tokens a second on proteins, in int8" in subprocess.check_output(
        command, cwd=ROOT, text=True
    )
