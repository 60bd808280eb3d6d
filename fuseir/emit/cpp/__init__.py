"""A gtest case for nvFuser's `tests/cpp`: it defines a fusion, runs it, and compares the results with ATen's."""

import re
from collections.abc import Iterator, Sequence
from datetime import date
from pathlib import Path

from fuseir.analysis.caveats import prepare
from fuseir.analysis.replay import Replay, caveats, replays
from fuseir.analysis.sizes import Sized
from fuseir.analysis.validate import assumptions
from fuseir.diagnostics import Diagnostic, FuseirError, warning
from fuseir.emit.cpp import history
from fuseir.emit.cpp.definition import Definition, define
from fuseir.emit.cpp.runs import Runs
from fuseir.emit.cpp.syntax import block, comment, folded
from fuseir.emit.formats import Request
from fuseir.ir import Fusion
from fuseir.releases.spec import period_of

_INCLUDES = (
    "#include <gmock/gmock-matchers.h>",
    "#include <gtest/gtest.h>",
    "",
    *(f'#include "{path}"' for path in ("fusion.h", "ops/all_ops.h", "tests/cpp/utils.h", "tests/cpp/validator.h")),
)


def _test_name(fusion: Fusion, path: Path | None) -> str:
    """The fusion's name, or else the file's, as gtest wants one: letters and digits alone."""
    own = re.sub(r"^(nvfuser_fusion.*|fusion(_func)?$)", "", fusion.name or "") or (path.stem if path else "")
    # In small letters but for the first of each word, it is unlikely to be a macro's.
    words = re.findall(r"[A-Za-z][a-z]+|[A-Z]+|[a-z]|[0-9]+", own.removeprefix("test_"))
    return "".join(word.capitalize() for word in words) or "Repro"


def _changed_calls(given: Sized, calls: Sequence[Replay], day: date, definition: Definition) -> Iterator[Diagnostic]:
    for call, _, own, _ in calls[1:]:
        if own is not None and define(given.fusion, own.sizes, day).lines != definition.lines:
            message = "the definition holds sizes of the first call as numbers, and this call has others"
            yield warning("call-changed", message, call.line)


def _doubts(given: Sized, release: str, definition: Definition) -> Iterator[Diagnostic]:
    """Why the test may not compile with a release."""
    _, first, last = period_of(release)
    if last < history.OLDEST_CHECKED or first > history.NEWEST_CHECKED:
        known = f"builds from {history.OLDEST_CHECKED} to {history.NEWEST_CHECKED}"
        yield warning("cpp-release", f"the test is not known to compile with {release}, only with {known}")
        return
    try:
        is_alike = first == last or define(*given, first).lines == definition.lines
    except FuseirError:
        is_alike = False
    if not is_alike or any(history.has(first, name) != history.has(last, name) for name in history.OF_RUNS):
        message = f"the C++ API changed during {release}, and the test is for its last build; name a build by its day"
        yield warning("cpp-release", message)


def write(fusion: Fusion, request: Request) -> str:
    """A whole source file, whose `TEST_F` can also be pasted into one of nvFuser's."""
    given, release = prepare(fusion, request.say), request.release
    calls, day = replays(given), period_of(release).last if release else history.NEWEST_CHECKED
    definition, runs = define(*given, day), Runs(given.fusion, calls, day, request)
    start = ["auto fusion = std::make_unique<Fusion>();", "FusionGuard fg(fusion.get());", ""]
    body = [*start, *definition.lines, "", *runs.lines()]
    said = [*caveats(calls), *definition.losses, *_changed_calls(given, calls, day, definition), *runs.said]
    said = list(dict.fromkeys([*said, *(_doubts(given, release, definition) if release else ())]))
    request.say(said)
    notes = (*assumptions(given.fusion), *given.sizes.diagnostics, *said)
    origin = " on ".join(filter(None, (fusion.release and f"nvFuser {fusion.release}", fusion.gpu)))
    lines = [
        *_INCLUDES,
        "",
        "namespace nvfuser {",
        "",
        *([comment(f"Reported with {origin}.")] if origin else []),
        *(comment(f"Note: {found.message.partition('. ')[0]}.") for found in notes if found.severity == "warning"),
        *block(f"TEST_F(NVFuserTest, {_test_name(fusion, request.path)})", body),
        "",
        "} // namespace nvfuser",
    ]
    return "".join(f"{part}\n" for line in lines for part in folded(line))
