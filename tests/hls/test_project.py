"""The projects' C++ against the golden model, on graphs that hls4ml alone would get wrong."""

from pathlib import Path

import numpy as np
import pytest
from hls4ml.backends import get_backend
from hypothesis import given
from hypothesis import strategies as st

from sedgen.hls.estimate import estimate
from sedgen.hls.lowering import lower, valid_reuse_factors
from sedgen.hls.project import write_project
from sedgen.hls.simulation import simulate_c, write_vectors
from sedgen.hls.target import Target
from sedgen.hls.tools import ToolError
from sedgen.model import golden
from sedgen.model.errors import LayerError
from sedgen.model.ops import Add, Rounding, Slide


def simulate(net, folder, backend="vivado", reuse=4, spoil=False):
    graph, inputs = net.finish(), net.inputs()
    expected = golden.run(graph, inputs)
    assert len(np.unique(expected)) > min(expected.size, 100) // 4
    expected[1].flat[2] += spoil
    write_project(lower(graph, reuse), Target(backend, "xc7z020clg484-1", 100), folder)
    write_vectors(folder, inputs, expected)
    return simulate_c(folder, expected, Path("g++"), folder / "log", 600, lambda _: None), expected


def convolutions(network):
    net = network((20, 14, 2))
    net.conv(4, Slide(3, dilation=2, before=4), Slide(2, stride=2, after=1), pad_value=-7)
    net.narrow(Rounding.HALF_AWAY, guard=31)
    net.conv(8, Slide(2), Slide(2, before=1), groups=4)
    net.narrow(Rounding.HALF_UP, leaky=True)
    net.conv(8, Slide(), Slide(2), groups=8)
    net.conv(6, Slide(stride=2), Slide(2), groups=2, span=(-2, 1))
    net.narrow(Rounding.FLOOR)
    net.conv(6, Slide(3, stride=2), Slide(2, stride=3), groups=6)
    net.reshape(6, 2, 4)
    net.conv(3, Slide(), Slide(stride=2))
    return net


def pools(network):
    net = network((24, 12, 3))
    net.pool("max", Slide(2, stride=2, after=1), Slide(1))
    net.pool("max", Slide(2, before=1), Slide(1, stride=2))
    net.pool("mean", Slide(3, before=1, after=1), Slide(2, stride=2, before=1))
    net.narrow()
    net.look_up()
    net.staircase()
    first = len(net.nodes)
    net.add(Add("again"), net.residual(1), first)
    net.pool("mean", Slide(), Slide(3, stride=3))
    net.reshape(1, 1, 36)
    net.conv(96)
    net.narrow()
    net.reshape(4, 3, 8)
    net.pool("max", Slide(4), Slide(3))
    return net


@pytest.mark.parametrize(
    ("make", "backend", "reuse"),
    [
        (convolutions, "vivado", 4),
        (pools, "bambu", 72),
        pytest.param(convolutions, "vitis", 1000, marks=pytest.mark.slow),
        pytest.param(pools, "vitis", 1, marks=pytest.mark.slow),
    ],
)
def test_every_operation_is_exact(network, tmp_path, make, backend, reuse):
    np.testing.assert_array_equal(*simulate(make(network), tmp_path, backend, reuse))


def test_a_wrong_value_is_found_and_located(network, tmp_path):
    net = network((5, 1, 4))
    net.reshape(20)
    with pytest.raises(ToolError, match=r"in 1 of 60 values, first at element \(2,\) of input 1"):
        simulate(net, tmp_path, spoil=True)
    assert "1 wrong output values" in (tmp_path / "log").read_text()


@given(st.integers(1, 60), st.integers(1, 24))
def test_valid_reuse_factors_are_those_of_hls4ml(inputs, outputs):
    assert valid_reuse_factors(inputs, outputs) == get_backend("Vivado").get_valid_reuse_factors(
        inputs, outputs
    )


def test_estimate_follows_its_formula(network):
    net = network((10, 8, 2))
    net.conv(4, Slide(3), Slide(3))
    result = estimate(net.finish(), 5)
    assert (result.layers[0].reuse, result.multipliers) == (6, 72 // 6)
    assert result.latency == result.interval == 10 * 8 + 8 * 6 * 6
    assert result.buffer_bits == (2 * 8 + 9) * 2 * 8


def test_a_layer_too_large_to_spread_is_refused_by_name(network):
    net = network((4, 4, 2048))
    net.conv(2048, Slide(2), Slide(2), groups=512, name="wide groups")
    with pytest.raises(LayerError, match="'wide groups': hls4ml would need 16,777,216 weights"):
        lower(net.finish(), 1)
