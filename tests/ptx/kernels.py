"""Small kernels, written in PTX."""

import pytest

BOTH = pytest.mark.parametrize("on", ["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])


def kernel(body: str, before: str = "") -> str:
    """A kernel of two arrays of words, %x and %y. %i is a thread's number in the grid, and %xi and %yi its elements."""
    return f"""// __global__ void example(Tensor<int, 1, 1> T0, Tensor<int, 1, 1> T1) {{
{before}
.visible .entry example(.param .u64 first, .param .u64 second) {{
  .reg .b64 %x, %y, %xi, %yi, %a<8>;
  .reg .b32 %i, %t, %b, %n, %r<64>;
  .reg .pred %p<8>;
  ld.param.u64 %x, [first];
  ld.param.u64 %y, [second];
  mov.u32 %t, %tid.x;
  mov.u32 %b, %ctaid.x;
  mov.u32 %n, %ntid.x;
  mad.lo.u32 %i, %b, %n, %t;
  mad.wide.u32 %xi, %i, 4, %x;
  mad.wide.u32 %yi, %i, 4, %y;
  {body}
  ret;
}}
"""
