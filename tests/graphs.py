"""Seeded random integer graphs and foldings, which reach corners that no reader produces."""

import random

import numpy as np

from sedgen.gen.planner import Request
from sedgen.gen.planning.assembly import Prices, assemble, stages_of
from sedgen.gen.planning.stages import Target
from sedgen.model import golden
from sedgen.model.errors import SedgenError
from sedgen.model.graph import GraphBuilder
from sedgen.model.ops import Add, Conv, Lookup, Pool, Requantize, Reshape, Rounding, Slide
from sedgen.model.streaming import timings
from sedgen.model.tensor import Tensor

ONE = (1.0,)


def random_codes(tensor, count, seed=0):
    """Uniform codes, with some inputs at the ends of the range, where overflow would show."""
    rng = np.random.default_rng(seed)
    codes = rng.integers(tensor.low, tensor.high + 1, (count, *tensor.shape))
    codes[2::3] = rng.choice([tensor.low, tensor.high], codes[2::3].shape)
    return codes


def random_range(pick):
    bits = pick.choice([1, 2, 3, 4, 6, 8, 8, 8, 10])
    return pick.choice([(0, 2**bits - 1), (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1), (-bits, 2**bits - 2)])


def random_slide(pick, length, dilates=True):
    slide = Slide(pick.randint(1, 4), pick.choice([1, 1, 2, 3]), pick.choice([1, 1, 2]) if dilates else 1)
    style = pick.choice(["valid", "same", "causal", "explicit"])
    if style == "causal":
        return Slide(slide.size, slide.stride, slide.dilation, slide.extent - 1)
    if style == "explicit":
        return Slide(slide.size, slide.stride, slide.dilation, pick.randint(0, 3), pick.randint(0, 3))
    return slide.same(length) if style == "same" or slide.extent > length else slide


def random_requantize(pick, values, name="requantize"):
    """One that spreads these values over its output's range."""
    rng, channels = np.random.default_rng(pick.getrandbits(32)), values.shape[-1]
    low, high = random_range(pick)
    size = channels if pick.random() < 0.6 else 1
    style = pick.choice(["shift", "shift", "powers", "float", "long"])
    guard = {"long": 31, "float": pick.choice([0, 4])}.get(style, 0)
    multiplier = {
        "shift": np.array([2 ** pick.randint(0, 2)]),
        "powers": rng.choice([1, 2, 8, -4, 0], size, p=[0.3, 0.3, 0.2, 0.1, 0.1]),
        "float": rng.integers(-300, 2000, size),
        "long": rng.integers(2**30, 2**31, size),
    }[style]
    spread = max(float((values * multiplier).std()), 1)
    shift = max(round(np.log2(spread * 3 / (high - low))) - guard, 0) + rng.integers(
        0, 2, pick.choice([1, size])
    )
    offset = (rng.normal(0, spread / 2, size) - values.mean() * multiplier).astype(np.int64)
    rounding = pick.choice(list(Rounding))
    leak = {}
    if pick.random() < 0.25 and rounding is not Rounding.HALF_AWAY:
        leak = {"negative_multiplier": multiplier >> 2, "negative_offset": offset >> 2}
    zero = pick.choice([0, 0, pick.randint(low, high)])
    return Requantize(name, multiplier, offset, shift, rounding, low, high, ONE, zero, guard, **leak)


def random_conv(pick, x, name, same=False):
    rng, channels = np.random.default_rng(pick.getrandbits(32)), x.channels
    rows, columns = (random_slide(pick, length) for length in x.shape[:2])
    if same:
        rows, columns = (
            Slide(s.size, 1, s.dilation).same(n) for s, n in zip((rows, columns), x.shape, strict=False)
        )
    elif pick.random() < 0.25:
        rows = columns = Slide()
    groups = pick.choice([1, 1, *(n for n in range(2, channels + 1) if channels % n == 0)])
    filters = channels if same else groups * pick.randint(1, 7 if groups == 1 else 3)
    low, high = random_range(pick)
    weights = rng.integers(low, high + 1, (rows.size, columns.size, channels // groups, filters))
    pad = pick.choice([0, x.low, pick.randint(x.low, x.high)])
    return Conv(name, weights, rng.integers(-500, 500, filters), ONE, rows, columns, groups, pad)


def _grow(builder, pick, name):
    start, x = len(builder.nodes), builder.tensors[-1]

    def requantize():
        graph = builder.finish()
        builder.add(random_requantize(pick, golden.run(graph, random_codes(graph.input, 2)), name))

    kind = pick.choice(["conv"] * 4 + ["pool", "pool", "residual", "table", "flatten", "requantize"])
    if kind == "conv":
        builder.add(random_conv(pick, x, name))
    elif kind == "pool":
        slides = [
            pick.choice([random_slide(pick, n, False), Slide(min(2, n), 2), Slide(n), Slide(1, 2)])
            for n in x.shape[:2]
        ]
        builder.add(Pool(name, pick.choice(["max", "mean"]), *slides))
    elif kind == "residual":
        for _ in range(pick.randint(0, 2)):
            builder.add(random_conv(pick, builder.tensors[-1], name, same=True))
            requantize()
        builder.add(Add(name), *pick.sample([start, len(builder.nodes)], 2))
    elif kind == "table":
        steps = min(x.high - x.low + 1, 40)
        edges = np.sort(pick.choices(range(x.high - x.low + 2), k=steps)) if x.bits > 8 else None
        table = pick.choices(range(-20, 100), k=x.high - x.low + 1 if edges is None else steps + 1)
        builder.add(Lookup(name, np.array(table), x.low, ONE, edges=edges))
    elif kind == "flatten":
        builder.add(
            Reshape(name, pick.choice([(1, 1, x.size), (x.shape[0], 1, x.size // x.shape[0]), x.shape[::-1]]))
        )
    if kind == "requantize" or builder.tensors[-1].bits > 16 or (kind == "conv" and pick.random() < 0.85):
        # The sums' scale is of no account here.
        requantize()


def random_graph(seed, endless=False):
    pick = random.Random(seed)
    while True:
        shape = pick.randint(6 if endless else 1, 12), pick.randint(1, 8), pick.randint(1, 6)
        builder = GraphBuilder(Tensor(shape, *random_range(pick)))
        try:
            for n in range(pick.randint(1, 4)):
                _grow(builder, pick, f"layer_{n}")
            graph = builder.finish()
            if endless:
                timings(graph)
        except SedgenError:
            continue
        if len(np.unique(golden.run(graph, random_codes(graph.input, 3)))) > 1:
            return graph


def random_plan(graph, seed, endless=False, device=None, most_multipliers=40):
    """Any folding at all, with any share of DSPs and block RAMs."""
    pick = random.Random(seed)
    device = device or pick.choice(["ice40up5k", "ice40up5k", "ecp5-25k", "xc7a35t", "xcu250"])
    request = Request(device, max_dsp=pick.choice([0, 3, None]), endless=endless)
    stages = stages_of(graph, Target(request.chip.family, endless))

    def small(stage, folding):
        return not hasattr(stage, "multipliers") or stage.multipliers(folding) <= most_multipliers

    foldings = [pick.choice([f for f in stage.foldings() if small(stage, f)]) for stage in stages]
    return assemble(graph, request, stages, foldings, Prices(0, pick.choice([0, 40, 1000])))
