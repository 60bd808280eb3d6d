"""What the interpreter gives back. It is apart so that naming it costs no import of the interpreter."""

from typing import Any, NamedTuple


class Evaluation(NamedTuple):
    outputs: list[Any]
    """What the caller receives. In-place updates are not among them."""
    inputs_after: list[Any]
    """The inputs, with copies in place of those that the fusion updates."""
