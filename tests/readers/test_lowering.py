"""The integers that the lowering picks, against exact arithmetic on every input code."""

import math
from fractions import Fraction

import numpy as np
from graphs import random_codes, random_graph
from hypothesis import given
from hypothesis import strategies as st

from sedgen.model import golden
from sedgen.model.graph import GraphBuilder
from sedgen.model.ops import Requantize, Reshape, Rounding
from sedgen.model.passes import requantize_before_reshape
from sedgen.model.readers.tflite.arithmetic import rescale, split_multiplier
from sedgen.model.real.lifting import lift
from sedgen.model.real.lowering import lower
from sedgen.model.real.network import Quantize, reals
from sedgen.model.real.requantize import Target, choose_requantize, shortened
from sedgen.model.real.tables import staircase
from sedgen.model.tensor import Tensor

SUMS = Tensor((1,), -3000, 2500)
CODES = np.arange(SUMS.low, SUMS.high + 1)[:, None]
HALF = Fraction(1, 2)
ROUND = {
    Rounding.FLOOR: math.floor,
    Rounding.HALF_UP: lambda x: math.floor(x + HALF),
    Rounding.HALF_EVEN: round,
    Rounding.HALF_AWAY: lambda x: math.floor(x + HALF) if x > 0 else math.ceil(x - HALF),
}


@given(
    gain=st.builds(Fraction, st.integers(-9, 9), st.sampled_from([1, 6, 9, 36, 64, 250, 1024])),
    offset=st.builds(Fraction, st.integers(-99, 99), st.sampled_from([1, 2, 3, 4096])),
    slope=st.sampled_from([None, None, Fraction(1, 4), Fraction(3, 10)]),
    rounding=st.sampled_from(Rounding),
    zero=st.integers(-3, 3),
)
def test_requantize_keeps_every_code_and_every_tie(gain, offset, slope, rounding, zero):
    zero = 0 if slope else zero
    output = Quantize("q", reals(1), -40, 60, rounding, zero)
    op, error = choose_requantize(Target(SUMS, reals(gain), reals(offset), slope and reals(slope), output))
    values = [code * gain + offset for code in CODES.ravel().tolist()]
    exact = [ROUND[rounding]((x * slope if slope and x < 0 else x) + zero) for x in values]
    assert error == 0
    np.testing.assert_array_equal(golden.apply(op, SUMS, CODES).ravel(), np.clip(exact, -40, 60))


def test_few_levels_need_few_multiplier_bits():
    def bits(high):
        target = Target(SUMS, reals(0.0123456789), reals(0.314159), None, Quantize("q", reals(1), 0, high))
        return int(choose_requantize(target)[0].multiplier[0]).bit_length()

    assert bits(1) == 1
    assert bits(3) < bits(31) <= 14


@given(gain=st.floats(1e-3, 2), low=st.sampled_from([-128, 5]))
def test_a_shortened_double_rounding_gives_the_same_codes(gain, low):
    one = np.ones(1, dtype=np.int64)
    op = rescale(Requantize("q", one, one, one, Rounding.FLOOR, low, 127, (1.0,), 5), split_multiplier(gain))
    short = shortened(op, SUMS)
    np.testing.assert_array_equal(golden.apply(short, SUMS, CODES), golden.apply(op, SUMS, CODES))
    assert low < 0 or int(short.multiplier[0]).bit_length() <= 24


def test_a_staircase_on_a_wide_input_has_its_steps_in_place():
    def function(codes):
        return np.rint(np.tanh(codes / 2**24) * 100)

    starts, values = staircase(function, Tensor((1,), -(2**34), 2**34), np.zeros(1, dtype=np.int64))
    np.testing.assert_array_equal(values, np.arange(-100, 101))
    np.testing.assert_array_equal(function(starts), values)
    np.testing.assert_array_equal(function(starts[1:] - 1), values[:-1])


@given(st.integers(0, 10**6))
def test_lifting_and_lowering_keep_the_outputs(seed):
    graph = random_graph(seed)
    ops = [node.op for node in graph.nodes if isinstance(node.op, Requantize)]
    if not any(op.guard or op.negative_multiplier is not None for op in ops):
        inputs = graph.input.real(random_codes(graph.input, 3))
        np.testing.assert_allclose(
            golden.predict(lower(lift(graph)), inputs), golden.predict(graph, inputs), rtol=1e-12, atol=1e-9
        )


def test_a_requantize_moves_ahead_of_a_reshape_only_if_it_keeps_the_channels():
    for shape, first in (((6, 2), Requantize), ((3, 4), Reshape)):
        builder, by_channel = GraphBuilder(Tensor((3, 2, 2), -8, 7)), np.arange(1, shape[-1] + 1)
        builder.add(Reshape("r", shape))
        builder.add(Requantize("q", by_channel, by_channel, by_channel, Rounding.FLOOR, -9, 9, (1.0,)))
        before, codes = builder.finish(), random_codes(builder.tensors[0], 4)
        after = requantize_before_reshape(before)
        assert isinstance(after.nodes[0].op, first)
        np.testing.assert_array_equal(golden.run(after, codes), golden.run(before, codes))
