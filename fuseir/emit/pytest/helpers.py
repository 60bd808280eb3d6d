# mypy: allow-untyped-defs
"""What `torch.testing` has no spelling for. A function's source is copied into each test that needs it."""

from fuseir.ops.spec import torch


def assert_mostly_close(actual, expected, rtol, atol, loose=0):
    """Like torch's assert_close, for any dtype. `loose` elements may differ, since a rounding or a tie decides them."""
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    if "float4" in str(expected.dtype):
        actual, expected = actual.view(torch.uint8), expected.view(torch.uint8)
    elif "float8" in str(expected.dtype):
        actual, expected = actual.float(), expected.float()
    wrong = (~torch.isclose(actual.cpu(), expected.cpu(), rtol, atol, equal_nan=True)).nonzero()
    assert len(wrong) <= loose, f"{len(wrong)} of {expected.numel()} elements differ, the first at {wrong[0].tolist()}"


def typical(x):
    """The mean magnitude. Sums cancel, so an error is judged against that as well as against its own element."""
    sizes = (x.float() if x.element_size() == 1 else x).abs().nan_to_num(0.0, 0.0)
    return sizes.sum(dtype=torch.float64).item() / max(x.numel(), 1)
