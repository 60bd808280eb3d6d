"""Puts a kernel that works on the host in the place of each of torch's CUDA kernels.

They go into torch's dispatcher, below autograd and the ops that only call others. So they serve every thread and every
caller in C++, and torch still decides as on a GPU what to call, and what is a view.
"""

import functools
import warnings
from typing import Any

import torch

from .calls import call_on_host

_WITHOUT_KERNEL = {
    *("empty", "empty_strided", "_efficientzerotensor", "resize_", "set_", "is_set_to", "record_stream"),
    *("as_strided", "as_strided_", "view", "view_as_real", "view_as_complex", "unfold", "_reshape_alias"),
    *("is_pinned", "_pin_memory", "_nested_view_from_buffer", "_fused_sdp_choice", "_use_cudnn_ctc_loss"),
}
"""What torch does for these on CUDA is all done on the host already."""
_WITH_OWN_CHOICE = ("aten::copy_", "aten::_convolution", "aten::convolution_backward")
"""These have one function for all devices, which goes on to CUDA's kernels past the dispatcher or to cuDNN's."""
_libraries: list[Any] = []


def install(_: Any) -> None:
    if not torch.version.cuda:
        return
    library = torch.library.Library("aten", "IMPL")
    # The kernels last as long as the library does.
    _libraries.append(library)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for full_name in {*torch._C._dispatch_get_registrations_for_dispatch_key("CUDA"), *_WITH_OWN_CHOICE}:
            space, _, name = full_name.partition("::")
            if space == "aten" and name.partition(".")[0] not in _WITHOUT_KERNEL:
                library.impl(name, functools.partial(call_on_host, name), "CUDA")
