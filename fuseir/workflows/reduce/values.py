"""The user's own input values, carried over to the smaller fusions of a reduction."""

import threading
from collections.abc import Sequence
from typing import Any

from fuseir.analysis.reference.inputs import make_inputs
from fuseir.analysis.reference.interpreter import intermediates
from fuseir.ir import Tensor
from fuseir.ops.spec import torch
from fuseir.workflows.reduce.case import Case


class Values:
    """Gives each case its inputs. An intermediate that became one gets what torch computes for it in the whole."""

    def __init__(self, whole: Case, tensors: Sequence[Any]) -> None:
        self._whole, self._tensors = whole, tensors
        self._known = dict(zip(whole.examples, tensors, strict=True))
        self._lock = threading.Lock()

    def _originals(self, case: Case) -> dict[str, Any]:
        whole = self._whole
        with self._lock:
            missing = [name for name in case.examples if name in whole.values and name not in self._known]
            self._known |= intermediates(whole.fusion, self._tensors, missing)
            # Intermediates may be large and many, so only those in use are kept.
            self._known = {
                name: x for name, x in self._known.items() if name in whole.examples or name in case.examples
            }
            return self._known

    def inputs_of(self, case: Case) -> list[Any]:
        """The inputs for a case. A shortened axis keeps its first elements, and an input that lost one is random."""
        originals, inputs = self._originals(case), make_inputs(case.sizes.examples)
        for at, value in enumerate(case.fusion.inputs):
            old, new = originals.get(value.name), inputs[at]
            if not isinstance(value, Tensor) or not isinstance(old, torch.Tensor) or old.dim() != new.dim():
                continue
            if (old.shape, old.stride(), old.dtype) == (new.shape, new.stride(), new.dtype):
                inputs[at] = old
            elif all(have >= want for have, want in zip(old.shape, new.shape, strict=True)):
                stored = tuple(slice(size if step else 1) for size, step in zip(new.shape, new.stride(), strict=True))
                new[stored] = old[stored]
        return inputs
