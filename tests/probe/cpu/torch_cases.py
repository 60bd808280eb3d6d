"""Uses of torch on the CPU device. This runs in a release's Python, and prints what went wrong in each as JSON."""

import json
import math
import os
import sys
import threading
import traceback
from pathlib import Path

CASES = {}


def case(function):
    CASES[function.__name__] = function
    return function


def normal(*shape, dtype=None, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed)).to(dtype or torch.float32)


def close(got, wanted, tolerance=1e-5):
    assert got.is_cuda and got.shape == wanted.shape, (got.device, got.shape, wanted.shape)
    error = (got.cpu().double() - wanted.double()).abs().max().item()
    assert error <= tolerance * max(1, wanted.abs().max().item()), error


def raises(kind, text, function):
    try:
        function()
    except kind as failure:
        assert text in str(failure), failure
    else:
        raise AssertionError(f"no {kind.__name__}")


@case
def copies_keep_values_strides_and_conjugates():
    host = normal(4, 6).t()
    assert host.cuda().stride() == (1, 6) and torch.equal(host.cuda().cpu(), host)
    assert torch.tensor([1, 2, 3], device="cuda").tolist() == [1, 2, 3]
    assert torch.tensor([1 + 2j], device="cuda").conj().cpu().tolist() == [1 - 2j]
    assert torch.tensor([1 + 2j], device="cuda").conj().imag.cpu().tolist() == [-2]
    assert torch.empty(0, 3, device="cuda").add(1).shape == (0, 3)
    assert torch.tensor([1.5, -3], device="cuda").to(torch.float8_e4m3fn).float().tolist() == [1.5, -3]


@case
def casts_to_integers_saturate():
    odd = torch.tensor([math.inf, -math.inf, 3e9, math.nan, -2.7], device="cuda")
    assert odd.int().tolist() == [2**31 - 1, -(2**31), 2**31 - 1, 0, -2]
    assert odd.long().tolist() == [2**63 - 1, -(2**63), 3_000_000_000, -(2**63), -2]


@case
def views_and_updates_share_memory():
    whole = torch.zeros(3, 4, device="cuda")
    part = whole[1, ::2]
    assert part.add_(2) is part and whole.sum().item() == 4 and whole[1, 2].item() == 2
    whole.as_strided_((2,), (2,), 4)
    assert whole.tolist() == [2, 2]
    torch._foreach_mul_([whole], 3)
    assert part.tolist() == [6, 6]


@case
def results_have_the_strides_of_their_operands():
    turned = normal(2, 3, 4).cuda().permute(2, 0, 1)
    assert (turned * 2).stride() == turned.half().exp().stride() == turned.stride()


@case
def out_arguments_are_resized_and_filled():
    x, out = torch.arange(6.0, device="cuda"), torch.empty(0, device="cuda")
    assert torch.mul(x, x, out=out) is out and out.tolist() == [0, 1, 4, 9, 16, 25]
    torch.add(x[:3], 1, out=out[::2])
    assert out.tolist() == [1, 1, 2, 9, 3, 25]
    values, indices = torch.empty(0, device="cuda"), torch.empty(0, dtype=torch.long, device="cuda")
    torch.topk(out, 2, out=(values, indices))
    assert (values.tolist(), indices.tolist()) == ([25, 9], [5, 3])
    half = torch.empty(0, dtype=torch.half, device="cuda")
    assert torch.mm(x[None].half(), x[:, None].half(), out=half).tolist() == [[55]]


@case
def numbers_promote_as_numbers():
    x = torch.tensor([5, 7], dtype=torch.int32, device="cuda")
    assert [(one.dtype, one.tolist()) for one in (x % 4, x & 3, 2**x, 10 - x, x // 2)] == [
        (torch.int32, values) for values in ([1, 3], [1, 3], [32, 128], [5, 3], [2, 3])
    ]
    assert torch.where(x > 5, 1.5, x.half()).dtype == (x.half() * torch.tensor(2.0)).dtype == torch.half
    assert torch.xlogy(2, x.bfloat16()).dtype == x.bfloat16().copysign(-1).dtype == torch.bfloat16


@case
def products_of_16_bit_floats_are_summed_in_32():
    for dtype in (torch.half, torch.bfloat16):
        ones = torch.ones(2, 8192, dtype=dtype, device="cuda")
        product = ones @ ones.t()
        assert product.dtype == dtype and product.tolist() == [[8192] * 2] * 2
        assert F.linear(ones[None], ones, ones[0, :2] * 64).tolist() == [[[8256] * 2] * 2]
        assert torch.dot(ones[0], ones[1]).item() == 8192


@case
def ops_on_16_bit_floats_work_whatever_the_cpu_has():
    ops = [torch.erf, torch.rsqrt, F.gelu, lambda x: x.cumsum(1), lambda x: x.softmax(1), lambda x: x.clamp(1, 2)]
    ops += [lambda x: x.topk(2)[0], lambda x: x.sort()[0], lambda x: x.var(1), lambda x: x.clone().sigmoid_()]
    ops += [lambda x: F.conv1d(x[None], x[None]), lambda x: F.avg_pool1d(x, 2), lambda x: F.pad(x, (1, 1), "reflect")]
    for dtype in (torch.half, torch.bfloat16):
        x = normal(3, 8, dtype=dtype).abs()
        for op in ops:
            assert op(x.cuda()).dtype == dtype
            close(op(x.cuda()), op(x.float()), 1e-2)
    close(x.half().cuda().softmax(1, dtype=torch.float32), x.half().float().softmax(1))


@case
def norms_keep_their_statistics_in_32_bits():
    x = normal(4, 8, dtype=torch.half)
    results = torch.native_layer_norm(x.cuda(), [8], x[0].cuda(), None, 1e-5)
    assert [one.dtype for one in results] == [torch.half, torch.float32, torch.float32]
    close(results[1], x.float().mean(1, keepdim=True))


@case
def indexing_takes_indices_from_either_side():
    table, at = torch.arange(12.0, device="cuda").reshape(4, 3), torch.tensor([3, 0, 3])
    assert table[at, 1].tolist() == F.embedding(at.cuda(), table)[:, 1].tolist() == [10, 1, 10]
    sums = torch.zeros(4, device="cuda").index_put_((at.cuda(),), table[0] + 1, accumulate=True)
    assert sums.tolist() == [2, 0, 0, 4] and sums.nonzero().tolist() == [[0], [3]]
    assert table[table > 9].tolist() == [10, 11] and torch.cat([sums, sums]).argsort(stable=True)[-1].item() == 7
    assert torch.tril_indices(2, 2, device="cuda").is_cuda


@case
def random_numbers_follow_the_cuda_generator():
    def draw():
        x = torch.randn(8, device="cuda")
        others = [torch.randint(99, (8,), device="cuda"), torch.randperm(8, device="cuda"), F.dropout(x + 9)]
        return [one.tolist() for one in (x, torch.rand(8, dtype=torch.bfloat16, device="cuda"), *others)]

    torch.manual_seed(1)
    host, state = torch.get_rng_state(), torch.cuda.get_rng_state()
    first, second = draw(), draw()
    assert all(one != other for one, other in zip(first, second, strict=True))
    assert torch.equal(host, torch.get_rng_state())
    torch.cuda.set_rng_state(state)
    assert draw() == first
    torch.manual_seed(1 + 2**32)
    assert draw() != first
    if torch.__version__ >= (2, 2):
        own = torch.Generator("cuda").manual_seed(1)
        assert torch.randn(8, device="cuda", generator=own).tolist() == first[0]


@case
def a_model_trains_as_on_the_cpu():
    def trained(device):
        torch.manual_seed(0)
        layers = [torch.nn.Conv2d(2, 4, 3), torch.nn.BatchNorm2d(4), torch.nn.ReLU(), torch.nn.Flatten()]
        norm = getattr(torch.nn, "RMSNorm", torch.nn.LayerNorm)(8)
        model = torch.nn.Sequential(*layers, torch.nn.Linear(36, 8), torch.nn.LayerNorm(8), norm).to(device)
        F.cross_entropy(model(normal(3, 2, 5, 5).to(device)), torch.tensor([0, 5, 7], device=device)).backward()
        return [*(one.grad for one in model.parameters()), model[1].running_mean]

    for got, wanted in zip(trained("cuda"), trained("cpu"), strict=True):
        close(got, wanted, 1e-4)


@case
def threads_default_devices_and_autocast_are_served():
    found = []
    thread = threading.Thread(target=lambda: found.append(torch.ones(3, device="cuda").sum().item()))
    thread.start()
    thread.join()
    with torch.device("cuda"), torch.autocast("cpu"):
        assert (torch.ones(2, 2) @ torch.ones(2, 2)).dtype == torch.float32
    with torch.device("cuda"), torch.autocast("cuda"), torch.inference_mode():
        assert (torch.ones(2, 2) @ torch.ones(2, 2)).add_(1).dtype == torch.half
    assert found == [3]


def plain_attention(query, key, value, hidden, bias=0):
    scores = query @ key.transpose(-1, -2) / math.sqrt(query.size(-1)) + bias
    return scores.masked_fill(hidden, -math.inf).softmax(-1) @ value


def attention_agrees(op, dtype, hidden, tolerance, bias=False):
    shapes = [(2, 5, 3, 8), (2, len(hidden[0]), 3, 8), (2, len(hidden[0]), 3, 8)]
    host = [normal(*shape, dtype=dtype, seed=seed).transpose(1, 2) for seed, shape in enumerate(shapes)]
    host += [normal(2, 3, *hidden.shape, dtype=dtype)] if bias else []
    ours, exact = ([one.to(to).requires_grad_() for one in host] for to in ("cuda", torch.float64))
    got, wanted = op(*(one * 1 for one in ours))[0], plain_attention(*exact[:3], hidden, *exact[3:])
    assert got.dtype == dtype and got.stride() == host[0].stride()
    close(got, wanted, tolerance)
    grad = normal(*got.shape, dtype=dtype, seed=9)
    got.backward(grad.cuda())
    wanted.backward(grad.double())
    for one, other in zip(ours, exact, strict=True):
        close(one.grad, other.grad, tolerance)


def above(diagonal, columns=8):
    return torch.ones(5, columns, dtype=torch.bool).triu(diagonal + 1)


@case
def flash_attention_aligns_its_mask_with_the_last_key():
    flash = torch.ops.aten._scaled_dot_product_flash_attention
    attention_agrees(lambda *operands: flash(*operands, 0.0, True), torch.half, above(3), 4e-3)


@case
def efficient_attention_takes_a_bias():
    efficient = torch.ops.aten._scaled_dot_product_efficient_attention
    attention_agrees(lambda *operands: efficient(*operands, True, 0.0, True), torch.float32, above(0), 1e-5, bias=True)


@case
def attention_works_by_whichever_kernel_torch_picks():
    def picked(*operands):
        return [F.scaled_dot_product_attention(*operands, is_causal=True)]

    attention_agrees(picked, torch.bfloat16, above(0, 5), 3e-2)
    if torch.__version__ >= (2, 5):
        cudnn = torch.ops.aten._scaled_dot_product_cudnn_attention
        attention_agrees(lambda *operands: cudnn(*operands, None, True), torch.half, above(8), 4e-3)


@case
def attention_drops_the_same_weights_on_the_way_back():
    zeros, value = torch.zeros(1, 1, 8, 8, dtype=torch.half, device="cuda"), torch.eye(8).half().cuda()[None, None]
    weights = torch.ops.aten._scaled_dot_product_flash_attention(zeros, zeros, value.requires_grad_(), 0.5)[0]
    weights.backward(value.detach())
    assert weights.unique().tolist() == [0, 0.25] and torch.equal(value.grad[0, 0], weights[0, 0].t())


@case
def scaled_and_grouped_products():
    left, right = normal(32, 16, dtype=torch.float8_e4m3fn), normal(32, 16, dtype=torch.float8_e4m3fn, seed=1).t()
    rows, columns = normal(32, 1).abs(), normal(1, 32).abs()
    if torch.__version__ >= (2, 5):
        got = torch._scaled_mm(left.cuda(), right.cuda(), rows.cuda(), columns.cuda(), out_dtype=torch.bfloat16)
        close(got, (left.float() * rows) @ (right.float() * columns), 1e-2)
    if torch.__version__ >= (2, 8):
        ends = torch.tensor([16, 32], dtype=torch.int32, device="cuda")
        experts, scales = right.t().reshape(2, 16, 16).transpose(1, 2), columns.reshape(2, 16)
        wanted = (left.float().reshape(2, 16, 16) @ experts.float()).reshape(32, 16)
        close(torch._grouped_mm(left.bfloat16().cuda(), experts.bfloat16().cuda(), ends), wanted, 1e-2)
        got = torch._scaled_grouped_mm(left.cuda(), experts.cuda(), rows[:, 0].cuda(), scales.cuda(), ends)
        close(got, wanted * rows * scales.repeat_interleave(16, 0), 1e-2)
        one, other = left.bfloat16().t(), right.bfloat16().t()
        wanted = torch.stack([one[:, :16].float() @ other[:16].float(), one[:, 16:].float() @ other[16:].float()])
        close(torch._grouped_mm(one.cuda(), other.cuda(), ends), wanted, 1e-2)


@case
def what_cuda_refuses_stays_an_error():
    x = torch.ones(2, 3, device="cuda")
    raises(RuntimeError, "cannot be multiplied", lambda: x @ x)
    raises(RuntimeError, "dtype", lambda: x @ x.t().half())
    raises(RuntimeError, "not implemented for", lambda: x.long() @ x.t().long())
    raises(RuntimeError, "not implemented for", lambda: x.half() & x.half())
    raises(RuntimeError, "same device", lambda: x + x.cpu())
    raises(RuntimeError, "single memory location", lambda: x[0, 1:].add_(x[0, :2]))
    raises(IndexError, "out of range", lambda: x.sum(2))
    flash = torch.ops.aten._scaled_dot_product_flash_attention
    raises(RuntimeError, "fp16 and bf16", lambda: flash(*[torch.ones(1, 1, 8, 8, device="cuda")] * 3))


@case
def nothing_slow_to_import_is_needed():
    assert "torch._dynamo" not in sys.modules


def outcome_of(function):
    notes = Path(os.environ["FUSEIR_UNMODELLED"])
    notes.write_text("")
    try:
        function()
    except Exception:
        return traceback.format_exc()
    return notes.read_text()


if __name__ == "__main__":
    import torch
    import torch.nn.functional as F

    print(json.dumps({name: outcome_of(function) for name, function in CASES.items()}))
