"""Ranks the commits between two builds in the user's clone, or says why it can't."""

from collections.abc import Sequence
from functools import partial

from fuseir.diagnostics import Diagnostic, FuseirError, warning
from fuseir.probe.outcome import Outcome
from fuseir.records import Boundary
from fuseir.releases.clone import REPOSITORY, Clone, Commit
from fuseir.releases.release import Release
from fuseir.releases.spec import Choice
from fuseir.words import count
from fuseir.workflows.bisect.clues import clues
from fuseir.workflows.bisect.prober import Prober
from fuseir.workflows.bisect.ranking import rank
from fuseir.workflows.options import Listener


def _remedy(clone: Clone) -> str:
    if clone.is_shallow:
        return "It is a shallow clone: `git fetch --unshallow` in it gets the rest"
    return f"`git fetch {REPOSITORY}` in it gets what is newer"


def missing(clone: Clone, builds: dict[str, str | None]) -> Diagnostic | None:
    """A warning, if the clone lacks the commit of one of these builds, which are given by name."""
    lacked = [f"{commit}, of {name}" for name, commit in builds.items() if commit and not clone.resolve(commit)]
    if not lacked:
        return None
    return warning("missing-commits", f"{clone.path} lacks the commit {', and '.join(lacked)}. {_remedy(clone)}")


def ends(clone: Clone, old: Release, new: Release) -> tuple[str, str]:
    """The full hashes of two builds. Raises FuseirError unless the clone has the history from one to the other."""
    if unknown := next((one for one in (old, new) if not one.commit), None):
        raise FuseirError("missing-commits", f"{unknown.title} does not say from which commit it was built")
    if lack := missing(clone, {one.name: one.commit for one in (old, new)}):
        raise FuseirError.of(lack)
    first, last = (clone.resolve(one.commit or "") or "" for one in (old, new))
    if first == last:
        raise FuseirError("missing-commits", f"both were built from {old.commit}, so the cause is in no commit")
    if not clone.is_ancestor(first, last):
        why = _remedy(clone) if clone.is_shallow else "They are on different branches, or in the wrong order"
        raise FuseirError("missing-commits", f"in {clone.path}, {old.commit} does not lead to {new.commit}. {why}")
    return first, last


def between(clone: Clone, first: str, last: str, listener: Listener) -> list[Commit]:
    if (found := clone.commits(first, last)) is None:
        raise FuseirError("missing-commits", f"git cannot list what the commits in {clone.path} change")
    if unread := sum(commit.lines is None for commit in found):
        message = f"{clone.path} lacks files of {count(unread, 'commit')}, of which only paths and messages were read"
        listener.tell(warning("missing-commits", message))
    return found


def with_suspects(
    change: Boundary, sides: Sequence[tuple[Choice, Outcome]], clone: Clone, prober: Prober, jobs: int
) -> Boundary:
    """A change with its commits. `sides` are the builds before and after it, each with its outcome."""
    listener, releases = prober.listener, [prober.probes.obtain(choice) for choice, _ in sides]
    try:
        hashes = ends(clone, *releases)
        commits = between(clone, *hashes, listener)
    except FuseirError as failure:
        why = failure.diagnostic.message
        listener.tell(warning("missing-commits", f"the commits are not ranked: {why}"))
        return change._replace(unranked=why)
    listener.notify(f"ranking {count(len(commits), 'commit')} between {releases[0].name} and {releases[1].name}")
    before, after = (prober.evidence(one, outcome, jobs) for one, (_, outcome) in zip(releases, sides, strict=True))
    searches = [partial(clone.files_with, commit) for commit in hashes]
    found = clues([(before, searches[0]), (after, searches[1])], prober.trial.fusion if prober.trial else None)
    return change._replace(suspects=rank(commits, found), blame=after.blame or before.blame)


def require_built_from_head(clone: Clone, release: Release) -> None:
    """A build that silently left the old nvFuser in place would give every commit the same verdict."""
    head = clone.resolve("HEAD") or ""
    if release.commit and not head.startswith(release.commit):
        message = f"{release.title} is not built from {head[:7]}, which is checked out in {clone.path}"
        raise FuseirError("stale-build", f"{message}. Without --source it is tested all the same")
