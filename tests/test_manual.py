"""The manual's links lead somewhere, and its examples run."""

import argparse
import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

import pytest

from flash_elmo.formats.text import SAMPLE
from tests.helpers import ROOT

README, PAGES = ROOT / "README.md", sorted(ROOT.glob("docs/*.md"))
MANUAL = [README, *PAGES]
EVERY_PAGE = [*ROOT.glob("*.md"), *PAGES, *ROOT.glob("bench/**/*.md"), *ROOT.glob("examples/*.md")]
FENCE = re.compile(r"^```(\w*) ?([^\n]*)\n(.*?)^```$", re.S | re.M)
NUMBER = re.compile(r"-?\d+\.\d+")
# One page reads the files that another's commands write.
FIRST = {"files.md": "commands.md"}

TAGGED = "Ada B-PER\nBerg I-PER\nflew O\nto O\nRome B-LOC\n\nOslo B-LOC\nis O\ncold O\n\n"
FILES = {
    "new.txt": "The bank was closed .\nThey watched a play .\n",
    "book.txt": "She wrote a play. It isn't long.\nThey play chess. He plays too.\n",
    "reviews.csv": 'text,label\n"Long, but good.",good\nDull.,bad\n',
    "stimuli.csv": (
        "text,order\nThe minister said he would resign.,good\n"
        "The minister said would he resign.,bad\n"
    ),
    "pairs.tsv": "premise\thypothesis\tlabel\n"
    + "A dog runs.\tIt moves.\tyes\nA dog runs.\tIt sleeps.\tno\n" * 10,
    **dict.fromkeys(["train.conll", "dev.conll", "test.conll"], TAGGED * 5),
    "words.txt": "play\nchess\n",
    "treebank.conllu": "1\tShe\tshe\tPRON\t_\t_\t2\t_\t_\t_\n2\tsaid\tsay\tVERB\t_\t_\t0\t_\t_\t_\n"
    "3\tplay\tplay\tVERB\t_\t_\t2\t_\t_\t_\n",
    "their_script.py": "from allennlp.modules.elmo import Elmo\nassert 'flash_elmo' in str(Elmo)\n",
}


class Block(NamedTuple):
    language: str
    note: str  # `needs=...` if it cannot run here, or `server` if it does not end
    text: str


def blocks(page):
    return [Block(*found) for found in FENCE.findall(page.read_text("utf-8"))]


def prose(page):
    return FENCE.sub("", page.read_text("utf-8"))


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def test_the_readme_lists_every_page():
    assert [page for page in PAGES if f"]({name_of(page)}) |" not in prose(README)] == []


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere():
    broken = []
    for page in EVERY_PAGE:
        for link in re.findall(r"\]\((?!https?://)([^)]+)\)", prose(page)):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{name_of(page)}: {link}")
    assert broken == []


def test_the_code_names_only_pages_that_exist():
    folders = "src", "scripts", "examples", "bench", "tests"
    files = [ROOT / "Makefile", *(x for name in folders for x in ROOT.glob(f"{name}/**/*.py"))]
    text = "".join(file.read_text("utf-8") for file in files)
    named = set(re.findall(r"\b(?:docs|bench)/[\w/-]+\.md", text))
    assert named and [name for name in named if not (ROOT / name).exists()] == []


def test_every_command_has_the_flags_that_it_is_shown_with():
    """This covers the examples that cannot run here."""
    shell = "".join(x.text for page in MANUAL for x in blocks(page) if x.language == "bash")
    lines = re.findall(r"^flash-elmo ([^>\n]*)", shell.replace("\\\n", ""), re.M)
    assert lines
    for line in lines:
        command, *arguments = shlex.split(line, comments=True)
        parser = argparse.ArgumentParser(command, allow_abbrev=False)
        import_module(f"flash_elmo.cli.{command}").add_arguments(parser)
        parser.parse_args(arguments)


def runnable(page):
    return [x for x in blocks(page) if x.language != "text" and not x.note.startswith("needs=")]


@pytest.fixture
def folder(tmp_path):
    """A reader's own folder, in which `mini` stands in for their model."""
    for name, text in FILES.items():
        (tmp_path / name).write_text(text, "utf-8")
    shutil.copy(SAMPLE, tmp_path / "sentences.txt")
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    shutil.copytree(ROOT / "src/flash_elmo/mini", tmp_path / "elmo")
    for name in "options.json", "weights.hdf5":
        shutil.copy(tmp_path / "elmo" / name, tmp_path)
    return tmp_path


def run(folder, *command):
    done = subprocess.run(command, cwd=folder, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, f"{command[-1]}\n{done.stderr[-3000:]}"
    return done.stdout


def assert_prints(folder, session):
    command, _, wanted = session.removeprefix("$ ").partition("\n")
    found = run(folder, "bash", "-ec", command)
    assert NUMBER.sub("", found) == NUMBER.sub("", wanted)
    found, wanted = ([*map(float, NUMBER.findall(text))] for text in (found, wanted))
    assert found == pytest.approx(wanted, abs=1e-3)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def serving(folder, script, port):
    server = subprocess.Popen(["bash", "-ec", script], cwd=folder, start_new_session=True)
    try:
        while True:
            assert server.poll() is None, script
            with suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", port)):
                break
            time.sleep(0.1)
        yield
    finally:
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="needs bash")
@pytest.mark.parametrize("page", [*filter(runnable, MANUAL)], ids=name_of)
def test_the_examples_run(page, folder, monkeypatch):
    """The shell's examples run in order, and then the page's Python runs as one program."""
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    earlier = runnable(page.with_name(FIRST[page.name])) if page.name in FIRST else []
    if "curl " in page.read_text("utf-8") and not shutil.which("curl"):
        pytest.skip("needs curl")
    port, program = free_port(), ""
    with ExitStack() as servers:
        for language, note, text in earlier + runnable(page):
            text = re.sub(r"\b8000\b", str(port), text)
            if language == "python":
                program += text
            elif language == "diff":
                program += "".join(x[1:] + "\n" for x in text.splitlines() if x[:1] != "-")
            elif language == "console":
                assert_prints(folder, text)
            elif note == "server":
                servers.enter_context(serving(folder, text, port))
            else:
                assert (language, note) == ("bash", "")
                run(folder, "bash", "-ec", text)
    run(folder, sys.executable, "-c", program)
