"""Reads the history in a user's clone of nvFuser. It runs only commands of git that change nothing."""

import os
import re
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from fuseir.diagnostics import FuseirError
from fuseir.releases.catalog import bundled_builds

REPOSITORY = "https://github.com/NVIDIA/Fuser"
_NOT_BUILT = re.compile(r"^(\.|(docs?|benchmarks?|python_benchmarks|examples)/)|(^|/)(tests?|python_tests)/|\.md$")
_OTHER_REPOSITORY = ("GIT_DIR", "GIT_WORK_TREE", "GIT_COMMON_DIR", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY")
"""A hook or `git bisect run` may have set these."""
# The user's settings must not change the form of what is printed.
_LOG = (
    *("log", "-z", "--no-merges", "--no-color", "--no-show-signature", "--no-renames", "--encoding=UTF-8"),
    "--format=%x00%x00%H%x00%cs%x00%s%x00%b",
)
_PATCH = ("-p", "-U0", "--no-ext-diff", "--no-textconv", "--submodule=short")
_HEADINGS = re.compile(r"^(diff --git |index |--- |\+\+\+ ).*", re.MULTILINE)


class Commit(NamedTuple):
    hash: str
    date: str
    subject: str
    body: str
    files: tuple[str, ...]
    """Those that it changes, of the ones that go into a build."""
    lines: str | None = ""
    """What it changes in them, with the names of the functions around that. None if the clone lacks their contents."""


class Clone(NamedTuple):
    path: Path
    """Its top folder."""
    is_bare: bool
    is_shallow: bool

    def git(self, *arguments: str) -> str | None:
        """What a command prints, or None if it fails."""
        done = _git(self.path, *arguments)
        return None if done.returncode else done.stdout

    def resolve(self, name: str) -> str | None:
        """The full hash of a commit, if the clone has it."""
        found = self.git("rev-parse", "--quiet", "--verify", "--end-of-options", f"{name}^{{commit}}")
        return found and found.strip()

    def is_ancestor(self, old: str, new: str) -> bool:
        return self.git("merge-base", "--is-ancestor", old, new) is not None

    def commits(self, old: str, new: str) -> list[Commit] | None:
        """Those after `old` up to `new`, the newest first. None if the clone lacks their trees."""
        listed = self.git(*_LOG, "--name-only", f"{old}..{new}", "--")
        if listed is None:
            return None
        commits = [
            Commit(hash, date, subject, body, tuple(filter(_is_built, names.lstrip("\n").split("\0"))))
            for hash, date, subject, body, names in _entries(listed)
        ]
        built = [commit for commit in commits if commit.files]
        # One file that a partial clone lacks makes git give up on them all.
        lines = self._lines(built) or {k: v for commit in built for k, v in self._lines([commit]).items()}
        return [commit._replace(lines=lines.get(commit.hash)) if commit.files else commit for commit in commits]

    def _lines(self, commits: Sequence[Commit]) -> dict[str, str]:
        hashes, paths = [commit.hash for commit in commits], {path for commit in commits for path in commit.files}
        text = self.git(*_LOG, *_PATCH, "--no-walk", *hashes, "--", *sorted(paths)) if commits else None
        return {hash: _HEADINGS.sub("", patch) for hash, *_, patch in _entries(text or "")}

    def files_with(self, commit: str, patterns: Sequence[str]) -> list[tuple[str, str]]:
        """The path and the text of each line of a commit's source that one of these extended expressions matches."""
        if not patterns:
            return []
        wanted = [word for pattern in patterns for word in ("-e", pattern)]
        plain = ("-z", "-I", "--no-color", "--no-line-number", "--no-column", "--full-name")
        text = self.git("grep", *plain, "-E", *wanted, commit, "--", "csrc", "python") or ""
        lines = (line.removeprefix(f"{commit}:").partition("\0") for line in text.split("\n") if line)
        return [(path, line) for path, _, line in lines if _is_built(path)]


def _git(folder: Path, *arguments: str) -> "subprocess.CompletedProcess[str]":
    env = {name: value for name, value in os.environ.items() if name not in _OTHER_REPOSITORY}
    # With no protocol allowed, a partial clone can't fetch what it lacks.
    env |= {"GIT_ALLOW_PROTOCOL": "none", "GIT_NO_LAZY_FETCH": "1", "GIT_OPTIONAL_LOCKS": "0"}
    command = ["git", "-C", str(folder), "--literal-pathspecs", "-c", "log.follow=false", *arguments]
    try:
        return subprocess.run(
            command, env=env, stdin=subprocess.DEVNULL, capture_output=True, encoding="utf-8", errors="replace"
        )
    except OSError as failure:
        raise FuseirError("bad-source", f"a clone is read with git, which does not run: {failure.strerror}") from None


def _is_built(path: str) -> bool:
    return bool(path) and not _NOT_BUILT.search(path)


def _entries(log: str) -> list[tuple[str, str, str, str, str]]:
    """The hash, the date, the subject and the body of each commit, and what git printed after those."""
    entries = (f"{entry}\0".split("\0", 4) for entry in re.split(r"\0\0(?=[0-9a-f]{40,64}\0)", log)[1:])
    return [(hash, date, subject, body, rest) for hash, date, subject, body, rest in entries]


def open_clone(spelling: str | os.PathLike[str]) -> Clone:
    """The clone at a path, or around it. Raises FuseirError if there is none of nvFuser."""
    name, get_one = os.fspath(spelling), f"`git clone {REPOSITORY}` makes one"
    folder = Path(os.path.expanduser(name)).absolute()
    if not name or not os.path.isdir(folder):
        why = "is a file" if name and os.path.exists(folder) else "does not exist"
        raise FuseirError("bad-source", f"the source must be a clone of nvFuser, and {name!r} {why}: {get_one}")
    asked = _git(folder, "rev-parse", "--is-bare-repository", "--is-shallow-repository", "--absolute-git-dir")
    if asked.returncode:
        why = " ".join(asked.stderr.removeprefix("fatal: ").split())
        raise FuseirError("bad-source", f"git cannot read {name!r} as a clone ({why}): {get_one}")
    is_bare, is_shallow, own_folder = asked.stdout.removesuffix("\n").split("\n", 2)
    top = _git(folder, "rev-parse", "--show-toplevel").stdout.removesuffix("\n")
    if not top and is_bare == "false":
        top = os.path.dirname(own_folder)
    clone = Clone(Path(top or own_folder), is_bare == "true", is_shallow == "true")
    # Other projects have a csrc/ too.
    has_segmenter = clone.git("rev-parse", "--verify", "--quiet", "HEAD:csrc/fusion_segmenter.cpp")
    if not has_segmenter and not clone.resolve(bundled_builds()[0].commit or ""):
        raise FuseirError("bad-source", f"{name!r} is in a git repository, but not in one of nvFuser: {get_one}")
    return clone
