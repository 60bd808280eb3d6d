"""What is said of a script's inputs once the user has given their own."""

import torch

from fuseir.workflows.loading import load
from fuseir.workflows.options import Listener, Selection

SCRIPT = """
import torch
from nvfuser import DataType, FusionDefinition
with FusionDefinition() as fd:
    fd.add_output(fd.ops.neg(fd.define_tensor(shape=[2], contiguity=[True], dtype=DataType.Float)))
fd.execute([torch.randint(-3, 4, (2,), dtype=torch.float32, device="cuda")])
"""


def test_no_random_values_are_said_to_stand_in_for_the_users_own():
    def codes(tensors):
        loaded = load(Selection("repro.py", content=SCRIPT, tensors=tensors), Listener())
        return [one.code for one in loaded.fusion.diagnostics]

    assert (codes(None), codes([torch.ones(2)])) == (["assumed-values"], [])
