# mypy: allow-untyped-defs, allow-untyped-calls
"""What eager torch has no short spelling for. A function's source is copied into each file that needs it.

So each uses only torch and the others here, and has no annotations.
"""

from fuseir.ops.spec import torch


def to_integer(x, dtype):
    """Truncate floats as a GPU does. It saturates, and NaN gives 0, or the least integer if a side has 64 bits."""
    limits, wide = torch.iinfo(dtype), x.double()
    nan = limits.min if dtype == torch.int64 or x.dtype == torch.float64 else 0
    is_large = wide >= -float(limits.min)
    inside = wide.masked_fill(is_large, 0).nan_to_num(nan).clamp(min=limits.min)
    return inside.to(dtype).masked_fill(is_large, limits.max)


def to_uint64(x):
    """Truncate floats as a GPU does. It saturates, and NaN gives only the top bit."""
    wide = x.double()
    inside = wide.masked_fill(wide >= 2.0**64, 0).nan_to_num(2.0**63).clamp(min=0)
    signed = torch.where(inside >= 2.0**63, inside - 2.0**64, inside).long()
    return signed.masked_fill(wide >= 2.0**64, -1).view(torch.uint64)


def to_e8m0(x):
    """Round up to a power of two as nvFuser does, or from bfloat16 down."""
    fraction, exponent = torch.frexp(x.float().abs().clamp(2.0**-127, 2.0**127))
    code = exponent + 126 + ((fraction > 0.5) & (x.dtype != torch.bfloat16))
    return torch.where(x.isnan(), 255, code).to(torch.uint8).view(torch.float8_e8m0fnu)


def fp4_values(codes):
    """The floats that these codes of fp4 stand for."""
    sizes = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6], device=codes.device)
    return torch.cat([sizes, -sizes])[codes.long()]


def fp4_codes(x):
    """Round to fp4, with ties to the even code. Larger numbers saturate, and NaN gives 6."""
    middles = torch.tensor([0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5], device=x.device)
    x = x.float()
    size = x.abs().nan_to_num(6.0).contiguous()
    below, above = torch.bucketize(size, middles), torch.bucketize(size, middles, right=True)
    return torch.where(below % 2 == 0, below, above) + 8 * (x.signbit() & ~x.isnan())


def round_to_fp4(x):
    """The nearest fp4, held as a float, since torch cannot compute on fp4."""
    return fp4_values(fp4_codes(x))


def unpack_fp4(packed, dim):
    """The numbers in a tensor that has two in each byte, the low half first."""
    pairs = packed.view(torch.uint8)
    return fp4_values(torch.stack([pairs & 15, pairs >> 4], dim + 1).flatten(dim, dim + 1))


def pack_fp4(x, dim):
    """Put two numbers in each byte, the first in its low half."""
    low, high = fp4_codes(x).unflatten(dim, (x.size(dim) // 2, 2)).unbind(dim + 1)
    return (low + 16 * high).to(torch.uint8).contiguous().view(torch.float4_e2m1fn_x2)


def grouped_mm(a, b, offsets):
    """A product for each group. `offsets` holds the groups' ends, along the axis that no stack has."""
    ends = offsets.tolist()
    groups = [slice(start, stop) for start, stop in zip([0, *ends], ends, strict=False)]
    if a.dim() == b.dim():
        return torch.stack([a[:, group] @ b[group] for group in groups])
    result = a.new_zeros(a.size(-2), b.size(-1))
    for at, group in enumerate(groups):
        if b.dim() == 3:
            result[group] = a[group] @ b[at]
        else:
            result[:, group] = a[at] @ b[:, group]
    return result


def per_query_head(x, q):
    """Keys or values in float or wider, with a head for each of the query's."""
    return x.to(torch.promote_types(x.dtype, torch.float32)).repeat_interleave(q.size(-3) // x.size(-3), -3)


def attention_scores(q, k, bias=None, mask=None, is_causal=False, scale=None):
    """What attention takes the softmax of."""
    k = per_query_head(k, q)
    scores = q.to(k.dtype) @ k.mT * (q.size(-1) ** -0.5 if scale is None else scale)
    if bias is not None:
        scores = scores + bias
    if mask is not None:
        scores = scores.masked_fill(~mask.bool(), -torch.inf)
    if is_causal:
        scores = scores.masked_fill(torch.ones_like(scores, dtype=torch.bool).triu(1), -torch.inf)
    return scores


def attention(q, k, v, dropout_p=0.0, **options):
    """Attention, in which a query that may see no key gets zeros."""
    scores = attention_scores(q, k, **options)
    weights = scores.softmax(-1).masked_fill(scores.isneginf().all(-1, keepdim=True), 0)
    return (torch.nn.functional.dropout(weights, dropout_p) @ per_query_head(v, q)).to(q.dtype)


def attention_backward(grad, q, k, v, out, logsumexp, dropout_p=0.0, is_causal=False, scale=None):
    """The gradients of q, k and v, from the saved output and logsumexp."""
    scale = q.size(-1) ** -0.5 if scale is None else scale
    weights = (attention_scores(q, k, is_causal=is_causal, scale=scale) - logsumexp[..., None]).exp()
    kept = torch.nn.functional.dropout(torch.ones_like(weights), dropout_p)
    grad = grad.to(weights.dtype)
    slope = weights * (kept * (grad @ per_query_head(v, q).mT) - (grad * out).sum(-1, keepdim=True)) * scale
    gradients = slope @ per_query_head(k, q), slope.mT @ q.to(slope.dtype), (weights * kept).mT @ grad
    pairs = zip(gradients, (q, k, v), strict=True)
    return [gradient.unflatten(-3, (x.size(-3), -1)).sum(-3).to(q.dtype) for gradient, x in pairs]
