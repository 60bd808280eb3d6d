"""Seeded fusions that are dense in the idioms of slices, cats, views and casts."""

import math
import random
from typing import NamedTuple

from fuseir.read import read_text

_SIZES = (1, 2, 2, 3, 4, 4, 6, 8)


class _Value(NamedTuple):
    name: str
    shape: list[int]


class _Script:
    """Every value is a float. Some pass through bfloat16 on the way."""

    def __init__(self, seed):
        self.random, self.lines, self.values, self.inputs = random.Random(seed), [], [], []
        self.is_symbolic, self.has_expanded, self.updates = seed % 4 == 3, seed % 3 == 2, seed % 5 == 4
        self.has_empty = seed % 7 == 6
        self.writable = []

    def let(self, call, shape):
        self.lines.append(f"v{len(self.lines)} = fd.{call}")
        return _Value(f"v{len(self.lines) - 1}", list(shape))

    def op(self, kind, x, *args, shape=None):
        text = ", ".join(arg.name if isinstance(arg, _Value) else str(arg) for arg in (x, *args))
        return self.let(f"ops.{kind}({text})", x.shape if shape is None else shape)

    def input(self, shape):
        dtype, torch_dtype = self.random.choice([("Float", "float32"), ("BFloat16", "bfloat16")])
        spread = [self.has_expanded and size > 1 and self.random.random() < 0.3 for size in shape]
        stored = [1 if is_spread else size for size, is_spread in zip(shape, spread, strict=True)]
        declared = [
            -1 if self.is_symbolic and own > 1 and self.random.random() < 0.5 else size
            for size, own in zip(shape, stored, strict=True)
        ]
        contiguity = [None if size == 1 else True for size in stored]
        self.inputs.append(f"torch.randn({stored}, dtype=torch.{torch_dtype}, device='cuda').expand({list(shape)})")
        x = self.let(f"define_tensor({declared}, contiguity={contiguity}, dtype=DataType.{dtype})", shape)
        self.writable += [x] * (dtype == "Float" and not any(spread))
        return x if dtype == "Float" else self.op("cast", x, "DataType.Float")

    def like(self, shape):
        alike = [value for value in self.values if value.shape == shape]
        return self.random.choice(alike) if alike and self.random.random() < 0.5 else self.input(shape)

    def axis(self, x):
        return self.random.randrange(len(x.shape))

    def cut(self, x, dim, start, stop):
        starts, stops, shape = [0] * len(x.shape), list(x.shape), list(x.shape)
        starts[dim], stops[dim], shape[dim] = start, stop, stop - start
        return self.op("slice", x, starts, stops, shape=shape)

    def padded(self, x, dim, left, right, *fill):
        shape = [size + (left + right) * (at == dim) for at, size in enumerate(x.shape)]
        return self.op("pad", x, [0, 0] * (len(shape) - 1 - dim) + [left, right], *fill, shape=shape)

    def joined(self, parts, dim):
        shape = list(parts[0].shape)
        shape[dim] = sum(part.shape[dim] for part in parts)
        return self.let(f"ops.cat([{', '.join(part.name for part in parts)}], {dim})", shape)

    def with_axis(self, x, dim, size=1):
        shape = [*x.shape[:dim], size, *x.shape[dim:]]
        return self.op("broadcast_in_dim", x, shape, [at for at in range(len(shape)) if at != dim], shape=shape)

    def halves(self, x):
        dim = self.axis(x)
        middle = self.random.choice([x.shape[dim] // 2, x.shape[dim] // 2, self.random.randint(0, x.shape[dim])])
        return dim, self.cut(x, dim, 0, middle), self.cut(x, dim, middle, x.shape[dim])

    def add_unary(self, x):
        return self.op(self.random.choice(["neg", "abs", "relu", "set"]), x)

    def add_rounding(self, x):
        narrow = self.op("cast", x, "DataType.BFloat16")
        return self.op(
            "cast", self.random.choice([self.add_permute, self.add_reshape, lambda x: x])(narrow), "DataType.Float"
        )

    def add_binary(self, x):
        return self.op(self.random.choice(["add", "mul", "sub"]), x, self.like(x.shape))

    def add_weight(self, x):
        dims = [dim for dim in range(len(x.shape)) if self.random.random() < 0.6] or [0]
        shape = self.random.choice([x.shape, [size if dim in dims else 1 for dim, size in enumerate(x.shape)]])
        weight = self.op("broadcast_in_dim", self.input([x.shape[dim] for dim in dims]), shape, dims, shape=shape)
        return self.op("add", self.op("mul", x, weight), self.random.choice([weight, x]))

    def add_reshape(self, x):
        shape, dim = list(x.shape), self.axis(x)
        factors = [factor for factor in (1, 2, 2, 3) if shape[dim] % factor == 0]
        if dim + 1 < len(shape) and (len(shape) > 3 or self.random.random() < 0.5):
            shape[dim : dim + 2] = [shape[dim] * shape[dim + 1]]
        else:
            factor = self.random.choice(factors)
            shape[dim : dim + 1] = self.random.sample([factor, shape[dim] // factor], 2)
        return self.op("reshape", x, shape, shape=shape)

    def add_permute(self, x):
        order = self.random.sample(range(len(x.shape)), len(x.shape))
        return self.op("permute", x, order, shape=[x.shape[dim] for dim in order])

    def add_slice(self, x):
        dim = self.axis(x)
        choose = self.random.choices if self.has_empty or not x.shape[dim] else self.random.sample
        return self.cut(x, dim, *sorted(choose(range(x.shape[dim] + 1), k=2)))

    def add_pad(self, x):
        dim = self.axis(x)
        left, right = self.random.choice([(0, 0), (1, 2), (2, 0), *[(-1, 0), (1, -1)] * (x.shape[dim] > 1)])
        return self.padded(x, dim, left, right, *self.random.choice([(), ("fd.define_scalar(2.0)",)]))

    def add_cat(self, x):
        dim = self.axis(x)
        other = [
            self.random.choice([size, size, 1, 0 if self.has_empty else 3]) if at == dim else size
            for at, size in enumerate(x.shape)
        ]
        return self.joined([x, self.like(other), *[x] * (self.random.random() < 0.2)], dim)

    def add_rotation(self, x):
        dim, first, second = self.halves(x)
        return self.joined(self.random.choice([[first, second], [self.add_unary(second), first]]), dim)

    def add_sum_of_pads(self, x):
        dim, first, second = self.halves(x)
        fill = self.random.choice([(), (), (), ("fd.define_scalar(-0.0)",)])
        terms = [
            self.padded(self.op("neg", first), dim, second.shape[dim], 0, *fill),
            self.padded(second, dim, 0, first.shape[dim], *fill),
        ]
        terms += [x] * self.random.randint(0, 1)
        total, *others = self.random.sample(terms, len(terms))
        for term in others:
            total = self.op("add", *self.random.sample([total, term], 2))
        return total

    def add_stack(self, x):
        dim = self.random.randint(0, len(x.shape))
        return self.add_reshape(self.joined([self.with_axis(part, dim) for part in (x, self.like(x.shape))], dim))

    def add_merged_cat(self, x):
        x = self.joined([x, self.like(x.shape)], 0)
        shape = [math.prod(x.shape[:2]), *x.shape[2:]]
        return self.op("reshape", x, shape, shape=shape)

    def add_reduced_cat(self, x):
        return self.add_reduction(self.add_binary(self.add_cat(x)))

    def add_regrouping(self, x):
        return self.add_weight(self.add_reshape(self.add_binary(x)))

    def add_repeat(self, x):
        return self.add_reshape(self.with_axis(x, self.random.randint(0, len(x.shape)), 2))

    def add_reduction(self, x):
        dim, kind = self.axis(x), self.random.choice(["sum", "max"]) if all(x.shape) else "sum"
        if len(x.shape) == 1:
            x = self.with_axis(x, 0)
        reduced = self.op(kind, x, [dim], shape=x.shape[:dim] + x.shape[dim + 1 :])
        return self.with_axis(reduced, dim) if self.random.random() < 0.5 else reduced

    def update(self):
        """The arguments of an `add_output` that writes into an input."""
        target = self.random.choice(self.writable)
        alike = [value for value in self.values if value.shape == target.shape] or [target]
        return f"{self.op('add', self.random.choice(alike), target).name}, {target.name}"

    def text(self):
        moves = [getattr(self, name) for name in dir(self) if name.startswith("add_")]
        self.values.append(self.input(self.random.choices(_SIZES, k=self.random.randint(1, 3))))
        unread = set()
        for _ in range(self.random.randint(3, 8)):
            small = [value for value in self.values if math.prod(value.shape) < 600 and len(value.shape) < 5]
            x = small[-1] if self.random.random() < 0.8 else self.random.choice(small)
            self.values.append(self.random.choice(moves)(x))
            unread = unread - {x.name} | {self.values[-1].name}
        returned = [value.name for value in self.values[1:] if value.name in unread or self.random.random() < 0.1]
        returned += [self.update()] if self.updates and self.writable else []
        body = "".join(f"    {line}\n" for line in (*self.lines, *(f"fd.add_output({name})" for name in returned)))
        return f"import torch\nwith FusionDefinition() as fd:\n{body}fd.execute([{', '.join(self.inputs)}])\n"


def random_shapes(seed):
    """By its seed it may have symbolic sizes, expanded inputs, many empty tensors, and an update in place."""
    return read_text(_Script(seed).text())[0]
