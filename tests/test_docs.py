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
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]


def examples(page):
    """Each `$` line of a page's console blocks, with its output and the exit status that a `$ echo $?` shows, or 0."""
    blocks = "".join(re.findall(r"```console\n(.*?)```", page.read_text(), re.S))
    return re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)(?:\$ echo \$\?\n(\d+)\n)?", blocks, re.M)


def follow(page, folder):
    """Runs a page's examples. Each must print all that the page shows and no more, with `...` for any text."""
    (folder / "corpora").symlink_to(CORPORA)
    launcher = folder / "fuseir"
    launcher.write_text(f'#!/bin/sh\nPYTHONPATH="{ROOT}" exec "{sys.executable}" -m fuseir "$@" 2>&1\n')
    launcher.chmod(0o755)
    environment = {**os.environ, "PATH": f"{folder}{os.pathsep}{os.environ['PATH']}"}
    for command, shown, status in examples(page):
        ran = subprocess.run(command, shell=True, cwd=folder, env=environment, capture_output=True, text=True)
        pattern = ".*".join(map(re.escape, re.split(r"^\.\.\.\n|\.\.\.", shown, flags=re.M)))
        assert re.fullmatch(pattern, ran.stdout, re.S), f"$ {command}\n{ran.stdout}"
        assert ran.returncode == int(status or 0), command


NEED_RELEASES = ("README.md", "tutorial.md", "rewrites.md", "explain.md", "tune.md", "sweep.md")


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=page.name, marks=[pytest.mark.release] if page.name in NEED_RELEASES else [])
        for page in PAGES
        if examples(page)
    ],
)
def test_examples(page, tmp_path):
    if page.name in NEED_RELEASES:
        real.release(real.OLD), real.release("0.2.36.dev20260301")
    follow(page, tmp_path)
    if page.name == "tutorial.md":
        assert "SIGSEGV" in (tmp_path / "report.md").read_text()
        assert "Fixed" in (tmp_path / "bisect.md").read_text()
        assert "Breaks" in (tmp_path / "since.md").read_text()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_no_example_escapes_the_test(page):
    assert len(re.findall(r"^\$ (?!echo \$\?)", page.read_text(), re.M)) == len(examples(page))


@pytest.mark.parametrize("shown", ["fuseir 9\n", "", "fuseir ...\n$ echo $?\n1\n"])
def test_a_wrong_example_fails(shown, tmp_path):
    (page := tmp_path / "page.md").write_text(f"```console\n$ fuseir --version\n{shown}```")
    with pytest.raises(AssertionError):
        follow(page, tmp_path)


def python_blocks():
    for page in PAGES:
        for at, (code, shown) in enumerate(
            re.findall(r"```python\n(.*?)```\s*(?:```text\n(.*?)```)?", page.read_text(), re.S)
        ):
            yield pytest.param(
                code, shown, id=f"{page.name}-{at}", marks=[pytest.mark.release] if real.OLD in code else []
            )


@pytest.mark.parametrize(("code", "shown"), list(python_blocks()))
def test_python_examples(code, shown, monkeypatch, capsys):
    """A block prints what the text block after it shows."""
    if real.OLD in code:
        real.release(real.OLD), real.release("0.2.36.dev20260301")
    monkeypatch.chdir(ROOT)
    exec(code, {})
    assert capsys.readouterr().out == shown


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


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_files_that_a_page_names_exist(page):
    paths = re.findall(r"(?<![\w/.-])(?:fuseir|tests|benchmarks|corpora)/[\w/.-]*[\w/]", page.read_text())
    assert [path for path in paths if not (ROOT / path).exists()] == []
