"""The manual says what the product does."""

import ast
import os
import re
import runpy
import subprocess
import sys

import pytest
import real
from samples import CORPORA

ROOT = CORPORA.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def follow(page, folder):
    """Runs each `$` line of a page. The lines that the page shows under it must be in its output, in order."""
    (folder / "corpora").symlink_to(CORPORA)
    launcher = folder / "fuseir"
    launcher.write_text(f'#!/bin/sh\nPYTHONPATH="{ROOT}" exec "{sys.executable}" -m fuseir "$@"\n')
    launcher.chmod(0o755)
    environment = {**os.environ, "PATH": f"{folder}{os.pathsep}{os.environ['PATH']}"}
    blocks = "".join(re.findall(r"```console\n(.*?)```", page.read_text(), re.S))
    steps = re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", blocks, re.M)
    for command, shown in steps:
        ran = subprocess.run(command, shell=True, cwd=folder, env=environment, capture_output=True, text=True)
        assert ran.returncode != 2, ran.stderr
        printed = iter((ran.stderr + ran.stdout).splitlines())
        assert [line for line in shown.splitlines() if not any(one.startswith(line) for one in printed)] == []
    return len(steps)


def test_readme_commands(tmp_path):
    assert follow(ROOT / "README.md", tmp_path) >= 2


@pytest.mark.release
def test_tutorial(tmp_path):
    real.release(real.OLD), real.release("0.2.36.dev20260301")
    assert follow(ROOT / "docs/tutorial.md", tmp_path) == 8
    assert "SIGSEGV" in (tmp_path / "report.md").read_text()
    assert "Fixed" in (tmp_path / "bisect.md").read_text()


def test_python_example(monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    exec(re.search(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.S)[1], {})
    assert "from nvfuser import" in capsys.readouterr().out


def test_generated_pages_are_current():
    for path, text in runpy.run_path(str(ROOT / "docs/generate.py"))["pages"]().items():
        assert path.read_text() == text, "run python docs/generate.py"


def test_each_code_is_listed():
    makers = ("FuseirError", "Diagnostic", "error", "warning", "note", "fault", "_warn")
    codes = {
        argument.value
        for path in ROOT.glob("fuseir/**/*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Call) and ast.unparse(node.func).rpartition(".")[2] in makers
        for argument in node.args[:2]
        if isinstance(argument, ast.Constant) and re.fullmatch(r"[a-z]+(-[a-z]+)+", str(argument.value))
    }
    assert len(codes) > 80
    assert codes - set(re.findall(r"`([a-z-]+)`", (ROOT / "docs/diagnostics.md").read_text())) == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []
