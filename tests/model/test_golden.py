import itertools
import math
from fractions import Fraction

import numpy as np
import pytest
from fxpmath import Fxp
from graphs import ONE, random_codes, random_graph
from hypothesis import given
from hypothesis import strategies as st

from sedgen.model import golden
from sedgen.model.errors import LayerError
from sedgen.model.graph import GraphBuilder
from sedgen.model.ops import Add, Conv, Pool, Requantize, Rounding, Slide
from sedgen.model.tensor import Tensor, bits_for

slides = st.builds(
    Slide, st.integers(1, 3), st.integers(1, 3), st.integers(1, 2), st.integers(0, 2), st.integers(0, 2)
)


def run_one(op, x, codes):
    builder = GraphBuilder(x)
    builder.add(op)
    return golden.run(builder.finish(), codes)


def window(codes, op, row, column):
    """(kernel row, kernel column, pixel or None for padding) for each tap."""
    for i, j in itertools.product(range(op.rows.size), range(op.columns.size)):
        y = row * op.rows.stride - op.rows.before + i * op.rows.dilation
        x = column * op.columns.stride - op.columns.before + j * op.columns.dilation
        yield i, j, codes[y, x] if 0 <= y < codes.shape[0] and 0 <= x < codes.shape[1] else None


@given(slides, slides, st.sampled_from([1, 2, 4]), st.sampled_from([8, 20, 28]), st.integers(0, 99))
def test_convolution_equals_plain_loops_at_any_width(rows, columns, groups, bits, seed):
    rng, top = np.random.default_rng(seed), 2 ** (bits - 1)
    x = Tensor((6, 5, 4), -top, top - 1)
    weights = rng.integers(-top, top, (rows.size, columns.size, 4 // groups, 8))
    op = Conv("conv", weights, rng.integers(-99, 99, 8), ONE, rows, columns, groups, pad_value=3)
    codes = random_codes(x, 1, seed)
    got = run_one(op, x, codes)[0]
    for row, column, n in np.ndindex(got.shape):
        first = n // (8 // groups) * (4 // groups)
        wanted = op.bias[n] + sum(
            int(weights[i, j, c, n]) * (3 if pixel is None else int(pixel[first + c]))
            for i, j, pixel in window(codes[0], op, row, column)
            for c in range(4 // groups)
        )
        assert got[row, column, n] == wanted


@given(st.integers(2, 4), st.integers(1, 3), st.sampled_from(["max", "mean"]))
def test_a_padded_pool_counts_only_what_it_covers(size, stride, kind):
    x = Tensor((7, 5, 1), -128, 127)
    op = Pool("pool", kind, Slide(size, stride).same(7), Slide(size, stride).same(5))
    codes = random_codes(x, 1)
    got = run_one(op, x, codes)[0]
    for row, column in np.ndindex(got.shape[:2]):
        covered = [int(pixel[0]) for *_, pixel in window(codes[0], op, row, column) if pixel is not None]
        wanted = max(covered) if kind == "max" else Fraction(sum(covered), len(covered)) * op.divisor(x)
        assert got[row, column, 0] == wanted


EXACT_ROUNDING = {
    Rounding.FLOOR: math.floor,
    Rounding.HALF_UP: lambda v: math.floor(v + Fraction(1, 2)),
    Rounding.HALF_EVEN: round,
    Rounding.HALF_AWAY: lambda v: math.floor(abs(v) + Fraction(1, 2)) * (1 if v > 0 else -1),
}


@given(
    st.sampled_from(list(Rounding)),
    st.integers(0, 4),
    st.integers(0, 3),
    st.integers(-9, 9),
    st.integers(-3, 3),
)
def test_requantize_equals_fractions(rounding, shift, guard, multiplier, zero):
    x = Tensor((256,), -128, 127)
    op = Requantize("q", [multiplier], [5], [shift], rounding, -20, 30, ONE, zero, guard)
    got = run_one(op, x, np.arange(-128, 128)[None])[0]
    for code, result in zip(range(-128, 128), got, strict=True):
        guarded = EXACT_ROUNDING[Rounding.HALF_UP](Fraction(code * multiplier + 5, 2**guard))
        assert result == min(max(EXACT_ROUNDING[rounding](Fraction(guarded, 2**shift)) + zero, -20), 30)


def test_half_even_and_saturation_equal_fxpmath():
    codes = np.arange(-2048, 2048)
    op = Requantize("q", [1], [0], [3], Rounding.HALF_EVEN, -128, 127, ONE)
    wanted = Fxp(codes / 8, signed=True, n_word=8, n_frac=0, rounding="around", overflow="saturate").val
    assert np.array_equal(run_one(op, Tensor((4096,), -2048, 2047), codes[None])[0], wanted)


@pytest.mark.parametrize("seed", range(30))
def test_every_value_stays_in_its_tensors_range(seed):
    graph = random_graph(seed)
    for tensor, codes in zip(graph.tensors, golden.trace(graph, random_codes(graph.input, 6)), strict=True):
        assert codes.shape[1:] == tensor.shape
        assert tensor.low <= codes.min() <= codes.max() <= tensor.high


@given(st.integers(-1000, 1000), st.integers(0, 1000))
def test_widths_waste_no_bit(low, spread):
    def holds(bits):
        return range(-(2**bits // 2), 2**bits // 2) if low < 0 else range(2**bits)

    bits = bits_for(low, low + spread)
    assert low in holds(bits) and low + spread in holds(bits)
    assert bits == 1 or low not in holds(bits - 1) or low + spread not in holds(bits - 1)


@pytest.mark.parametrize(
    ("op", "problem"),
    [
        (Conv("odd", np.ones((1, 1, 3, 2), int), [0, 0], ONE), "3 channels"),
        (Conv("odd", np.full((1, 1, 2, 1), 2**60), [0], ONE), "62 bits"),
        (Pool("odd", "max", Slide(9), Slide()), "does not fit"),
        (Add("odd"), "1 inputs"),
    ],
)
def test_what_cannot_be_represented_names_its_layer(op, problem):
    with pytest.raises(LayerError, match=f"layer 'odd'.*{problem}"):
        GraphBuilder(Tensor((4, 4, 2), 0, 255)).add(op)
