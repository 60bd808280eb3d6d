"""torch's three fused kinds of attention, which only CUDA has, with the layouts of their results there."""

import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch

from .chance import generator_at, kept, take_state
from .memory import CPU, on_device
from .runtime import AsOnCuda, Unmodelled

_HAS_RNG_STATE = torch.__version__ >= (2, 7)
"""Flash attention returns its seed and offset together, in one tensor on the GPU."""
_CUDNN_KEEPS_AXIS = torch.__version__ >= (2, 9)
_EFFICIENT_ROWS = 32
"""The efficient kernel pads its logsumexp to a multiple of this."""


class Attention(NamedTuple):
    """One call. Tensors are [batch, head, position, feature]."""

    query: Any
    key: Any
    value: Any
    bias: Any
    dropout: float
    diagonal: int | None
    """Of the causal mask, if there is one."""
    scale: float | None
    state: tuple[int, int]

    @property
    def factor(self) -> float:
        return 1 / math.sqrt(self.query.size(-1)) if self.scale is None else self.scale

    def heads(self) -> Iterator[tuple[tuple[int, int], tuple[int, int], Any, Any]]:
        """For each head: its index in the query and in the key, its scores, and what dropout multiplies them by.

        One head at a time, since the scores of all may be far larger than anything that a GPU holds.
        """
        batches, heads, rows, _ = self.query.shape
        columns, sharing = self.key.size(2), heads // max(1, self.key.size(1))
        bias = None if self.bias is None else self.bias.expand(batches, heads, rows, columns)
        generator = generator_at(*self.state)
        if self.diagonal is not None:
            hidden = torch.ones(rows, columns, dtype=torch.bool, device=CPU).triu(self.diagonal + 1)
        for batch, head in itertools.product(range(batches), range(heads)):
            own, shared = (batch, head), (batch, head // sharing)
            scores = self.query[own].float() @ self.key[shared].float().T * self.factor
            if bias is not None:
                scores += bias[own]
            if self.diagonal is not None:
                scores.masked_fill_(hidden, -math.inf)
            gain = kept(scores.shape, self.dropout, generator) / (1 - self.dropout) if self.dropout else 1.0
            yield own, shared, scores, gain

    def forward(self, output: Any) -> Any:
        """Fill in the output, and return the logsumexp."""
        logsumexp = torch.empty(self.query.shape[:3], dtype=torch.float32, device=CPU)
        for own, shared, scores, gain in self.heads():
            total = scores.logsumexp(-1)
            # A row that sees nothing gives zeros.
            logsumexp[own] = total.masked_fill_(total == -math.inf, math.inf)
            output[own] = ((scores - total[:, None]).exp() * gain) @ self.value[shared].float()
        return logsumexp

    def backward(self, grad_out: Any, out: Any, logsumexp: Any, grad_bias: Any = None) -> tuple[Any, ...]:
        """The gradients of the query, key and value. Like the kernels, it trusts `out` and `logsumexp`."""
        operands = (self.query, self.key, self.value)
        of_query, of_key, of_value = grads = [torch.zeros_like(one, dtype=torch.float32) for one in operands]
        for own, shared, scores, gain in self.heads():
            weights = (scores - logsumexp[own].reshape(-1, 1)[: len(scores)]).exp()
            grad = grad_out[own].float()
            of_value[shared] += (weights * gain).T @ grad
            of_weights = grad @ self.value[shared].float().T * gain
            of_scores = weights * (of_weights - (grad * out[own]).sum(-1, keepdim=True))
            of_query[own] = of_scores @ self.key[shared].float() * self.factor
            of_key[shared] += of_scores.T @ self.query[own].float() * self.factor
            if grad_bias is not None:
                grad_bias[own] = of_scores
        return tuple(grad.to(self.query.dtype) for grad in grads)


def _attention(given: dict[str, Any], is_flash: bool = False) -> Attention:
    query, key, value = given["query"], given["key"], given["value"]
    if given.get("return_debug_mask"):
        raise Unmodelled("return_debug_mask")
    if not query.dtype == key.dtype == value.dtype:
        raise AsOnCuda("query, key and value must have the same dtype")
    if any(one.stride(-1) != 1 for one in (query, key, value)):
        raise AsOnCuda("Input tensor must have contiguous last dimension")
    if is_flash and query.dtype not in (torch.float16, torch.bfloat16):
        raise AsOnCuda("FlashAttention only support fp16 and bf16 data type")
    if is_flash and query.size(-1) > 256:
        raise AsOnCuda("FlashAttention only supports head dimension at most 256")
    dropout = given.get("dropout_p", 0.0)
    # Flash attention alone aligns its mask with the last key.
    diagonal = (key.size(2) - query.size(2) if is_flash else 0) if given.get("is_causal") else None
    state = (0, 0) if not dropout else _saved_state(given) if "philox_seed" in given else take_state()
    return Attention(query, key, value, given.get("attn_bias"), dropout, diagonal, given.get("scale"), state)


def _saved_state(given: dict[str, Any]) -> tuple[int, int]:
    numbers = [given[name].reshape(-1).view(torch.int64).tolist() for name in ("philox_seed", "philox_offset")]
    seed, offset, *_ = itertools.chain(*numbers)
    return seed, offset


def _state_tensor(state: tuple[int, int]) -> Any:
    return torch.tensor([(number + 2**63) % 2**64 - 2**63 for number in state], dtype=torch.int64, device=CPU)


def _with_lengths(call: Attention, output: Any, logsumexp: Any, seed: Any, offset: Any) -> tuple[Any, ...]:
    lengths = (None, None, call.query.size(2), call.key.size(2))
    return on_device(output), on_device(logsumexp), *lengths, seed, offset, on_device(output.new_empty(0))


def flash(**given: Any) -> tuple[Any, ...]:
    call = _attention(given, is_flash=True)
    logsumexp = call.forward(output := torch.empty_like(call.query))
    state = _state_tensor(call.state)
    if not _HAS_RNG_STATE:
        return _with_lengths(call, output, logsumexp, state[0].clone(), state[1].clone())
    state = state.view(torch.uint64)
    return _with_lengths(call, output, logsumexp, on_device(state), on_device(state[1]))


def flash_backward(**given: Any) -> tuple[Any, ...]:
    call = _attention(given, is_flash=True)
    return tuple(map(on_device, call.backward(given["grad_out"], given["out"], given["logsumexp"])))


def _by_position(call: Attention) -> Any:
    batches, heads, rows, _ = call.query.shape
    return call.query.new_empty(batches, rows, heads, call.value.size(-1)).transpose(1, 2)


def efficient(**given: Any) -> tuple[Any, ...]:
    call = _attention(given)
    logsumexp = call.forward(output := _by_position(call))
    padded = torch.constant_pad_nd(logsumexp, [0, -call.query.size(2) % _EFFICIENT_ROWS], math.inf)
    if not given["compute_log_sumexp"]:
        padded = padded.new_empty(*padded.shape[:2], 0)
    return on_device(output), on_device(padded), *(one.clone() for one in _state_tensor(call.state))


def efficient_backward(**given: Any) -> tuple[Any, ...]:
    call = _attention(given)
    wants_bias = call.bias is not None and given["grad_input_mask"][3]
    of_bias = call.query.new_empty(*call.query.shape[:3], call.key.size(2)) if wants_bias else None
    grads = call.backward(given["grad_out_"], given["out"], given["logsumexp"], of_bias)
    return *map(on_device, grads), None if of_bias is None else on_device(of_bias)


def cudnn(**given: Any) -> tuple[Any, ...]:
    call = _attention(given)
    output = torch.empty_like(call.query) if call.query.size(-1) == call.value.size(-1) else _by_position(call)
    logsumexp = call.forward(output)
    logsumexp = logsumexp[..., None] if _CUDNN_KEEPS_AXIS else logsumexp
    seed, offset = map(on_device, _state_tensor(call.state))
    # The first form of the op had no bias, and returned less.
    if "attn_bias" not in given:
        return on_device(output), on_device(logsumexp), seed, offset
    return _with_lengths(call, output, logsumexp, seed, offset)


def cudnn_backward(**given: Any) -> tuple[Any, ...]:
    return tuple(map(on_device, _attention(given).backward(given["grad_out"], given["out"], given["logsumexp"])))


ATTENTION = {
    "_scaled_dot_product_flash_attention": flash,
    "_scaled_dot_product_flash_attention_backward": flash_backward,
    "_scaled_dot_product_efficient_attention": efficient,
    "_scaled_dot_product_efficient_attention_backward": efficient_backward,
    "_scaled_dot_product_cudnn_attention": cudnn,
    "_scaled_dot_product_cudnn_attention_backward": cudnn_backward,
}
"""These place their results themselves, since CUDA leaves some of them on the host."""
