"""Reads the domains that a few passes print by themselves, just before the IR after that pass."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from fuseir.diagnostics import Diagnostic, note
from fuseir.ir import Domains
from fuseir.read.blocks import AFTER_A_DUMP, LOOKS_LIKE_IR, MOST_FOREIGN_LINES, OPENING, Block, Collector
from fuseir.read.transforms import read_domains
from fuseir.read.wrapped import unwrapped
from fuseir.words import listing

MARKERS = ("Fusion Transforms after ", "Set the layout of T")
STAGE = "domains"
"""That of a block which holds such lines, and no body."""
_HEADER = re.compile(r"Fusion Transforms after (\w+):")
_SET = re.compile(r"Set the layout of (T\d+) to ")


class PassDomains(NamedTuple):
    domains: Mapping[str, Domains] = {}
    diagnostics: tuple[Diagnostic, ...] = ()


def opening_in(line: str) -> str | None:
    """The line without its prefix, if such a block begins with it."""
    found = _HEADER.search(line) or _SET.search(line)
    return line[found.start() :] if found else None


class DomainCollector(Collector):
    """Takes all lines up to the next dump or its header, since nothing closes them."""

    def feed(self, line: str, number: int) -> bool:
        self.done = bool(AFTER_A_DUMP.search(line) or OPENING.search(line)) or self.foreign_lines > MOST_FOREIGN_LINES
        if not self.done:
            self.foreign_lines = 0 if LOOKS_LIKE_IR.match(line) or opening_in(line) else self.foreign_lines + 1
            self.lines.append(line)
            self.numbers.append(number)
        return not self.done

    def block(self, at_end: bool = False) -> Block:
        text = "\n".join(map(str.strip, self.lines))
        return Block(False, STAGE, text, self.numbers, False, self.numbers[0], self.worker)


def read_pass_domains(block: Block, stage: str) -> PassDomains:
    """What a block says of the stage that follows it. Damaged domains are left out, since the body is whole without."""
    lines = block.lines()
    start = next((at for at, (_, line) in enumerate(lines) if _HEADER.match(line)), None)
    if start is None or lines[start][1] != f"{MARKERS[0]}{stage.removeprefix('after:')}:":
        return PassDomains()
    numbers, texts = block.numbers[start + 1 :], [line for _, line in lines[start + 1 :]]
    own = block._replace(text="\n".join(texts), numbers=numbers)
    problems: list[Diagnostic] = []
    domains = read_domains(own.lines(), problems) if numbers else {}
    if _is_damaged(domains, problems):
        domains = read_domains(unwrapped(own).lines(), problems := [])
    if _is_damaged(domains, problems):
        return PassDomains({}, (note("unread-domains", "skipped these domains, which are damaged", lines[start][0]),))
    names = [found[1] for _, line in lines[:start] if (found := _SET.match(line))]
    said = note("layout-set", f"this pass gave an allocation domain to {listing(names)}", block.line, *names)
    return PassDomains(domains, (said,) if names else ())


def _is_damaged(domains: Mapping[str, Domains], problems: list[Diagnostic]) -> bool:
    lacks_a_line = any(block.loop is None or block.logical is None for block in domains.values())
    return lacks_a_line or any(found.severity != "note" for found in problems)
