"""One training step of a Llama-style transformer block under Thunder, with its default executors.

The sizes are those of Llama 3 8B, with one sequence of 4,096 tokens. It is run only for its fusions, so its tensors are
left unset. record.py runs it.
"""

import thunder
import torch
from torch import Tensor, nn
from torch.nn import functional

TOKENS, WIDTH, HIDDEN = 4096, 4096, 14336
HEADS, KV_HEADS, HEAD_SIZE = 32, 8, 128


def unset(*shape: int) -> Tensor:
    return torch.empty(shape, device="cuda", dtype=torch.bfloat16)


def rms_norm(x: Tensor, weight: Tensor) -> Tensor:
    wide = x.float()
    return weight * (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + 1e-5)).to(x.dtype)


def split_heads(x: Tensor) -> Tensor:
    return x.view(1, TOKENS, -1, HEAD_SIZE).transpose(1, 2)


def rotate(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    half = HEAD_SIZE // 2
    return x * cos + torch.cat([-x[..., half:], x[..., :half]], -1) * sin


def share_among_heads(x: Tensor) -> Tensor:
    repeated = x[:, :, None].expand(1, KV_HEADS, HEADS // KV_HEADS, TOKENS, HEAD_SIZE)
    return repeated.reshape(1, HEADS, TOKENS, HEAD_SIZE)


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.attention_norm, self.mlp_norm = (nn.Parameter(unset(WIDTH)) for _ in range(2))
        self.query, self.out = (nn.Parameter(unset(WIDTH, WIDTH)) for _ in range(2))
        self.key, self.value = (nn.Parameter(unset(KV_HEADS * HEAD_SIZE, WIDTH)) for _ in range(2))
        self.gate, self.up = (nn.Parameter(unset(HIDDEN, WIDTH)) for _ in range(2))
        self.down = nn.Parameter(unset(WIDTH, HIDDEN))

    def attend(self, x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        q = rotate(split_heads(functional.linear(x, self.query)), cos, sin)
        k = rotate(split_heads(functional.linear(x, self.key)), cos, sin)
        v = split_heads(functional.linear(x, self.value))
        heads = functional.scaled_dot_product_attention(q, share_among_heads(k), share_among_heads(v), is_causal=True)
        return functional.linear(heads.transpose(1, 2).reshape(1, TOKENS, WIDTH), self.out)

    def mlp(self, x: Tensor) -> Tensor:
        gated = functional.silu(functional.linear(x, self.gate)) * functional.linear(x, self.up)
        return functional.linear(gated, self.down)

    def forward(self, x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        x = x + self.attend(rms_norm(x, self.attention_norm), cos, sin)
        return x + self.mlp(rms_norm(x, self.mlp_norm))


def main() -> None:
    x = unset(1, TOKENS, WIDTH).requires_grad_()
    y = thunder.jit(Block())(x, unset(TOKENS, HEAD_SIZE), unset(TOKENS, HEAD_SIZE))
    y.backward(torch.empty_like(y))


if __name__ == "__main__":
    main()
