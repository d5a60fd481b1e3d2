import re

import pytest
from graphs import random_graph, random_plan

from sedgen.gen.bench.networks import benchmark_shape, random_network
from sedgen.gen.planner import Request, plan
from sedgen.model.errors import LayerError, SedgenError
from sedgen.rtl.window import Window

BENCHMARK = benchmark_shape()


def multipliers(design):
    return [layer.multipliers for layer in design.layers if layer.multipliers]


def test_reuse_means_weights_over_multipliers():
    assert multipliers(plan(BENCHMARK, Request("xcu250", reuse=36))) == [4, 64, 64, 1]


def test_cycles_balances_layers_and_keeps_dsps_for_busy_ones():
    design = plan(BENCHMARK, Request("xcu250", cycles=570_000))
    assert multipliers(design) == [4, 16, 4, 1]
    assert [layer.resources.dsp for layer in design.layers if layer.multipliers] == [2, 8, 2, 0]
    assert all(layer.busy == 1 for layer in design.layers if layer.resources.dsp)


def test_a_large_device_stops_at_one_pixel_a_cycle():
    assert plan(BENCHMARK, Request("xcu250")).interval == 240 * 64


@pytest.mark.parametrize("seed", range(8))
def test_a_plan_keeps_to_its_caps_and_its_cycles(seed):
    graph, caps = random_network(seed), {"max_dsp": seed % 4, "max_lut": 9000, "max_bram": 3 * seed + 6}
    fastest = plan(graph, Request("xc7z020", **caps))
    for slowdown in (1, 3, 20):
        design = plan(graph, Request("xc7z020", cycles=fastest.latency * slowdown, **caps))
        assert design.latency <= fastest.latency * slowdown
        assert all(getattr(design.resources, name[4:]) <= most for name, most in caps.items())
    assert design.resources.lut < fastest.resources.lut


def test_buffers_do_not_grow_with_the_clip():
    def buffered(frames):
        design = plan(benchmark_shape(frames), Request("xcu250", reuse=36))
        return [
            store.depth for cell in design.cells if isinstance(cell.block, Window) for store in cell.stores
        ]

    assert buffered(60) == buffered(600)


@pytest.mark.parametrize("seed", range(60))
def test_streams_join_up_in_any_folding(seed):
    design = random_plan(random_graph(seed), seed)
    formats = [design.input, *(cell.block.o for cell in design.cells)]
    for cell in design.cells:
        assert tuple(formats[index] for index in cell.inputs) == cell.block.inputs
    for tensor, stream in design.streams.items():
        x = design.graph.tensors[tensor]
        assert (formats[stream].bits, formats[stream].signed) == (x.bits, x.signed)


@pytest.mark.parametrize("speed", [{"reuse": 1}, {"cycles": 100_000}, {"cycles": 10}])
def test_too_fast_a_request_says_what_would_fit(speed):
    with pytest.raises(SedgenError, match=r"logic cells|no design takes only") as error:
        plan(BENCHMARK, Request(**speed))
    assert plan(BENCHMARK, Request(cycles=int(re.search(r"--cycles (\d+)", str(error.value))[1]))).fits


def test_too_tight_a_cap_says_which_caps_would_do():
    with pytest.raises(SedgenError, match="--max-lut allows 300") as error:
        plan(BENCHMARK, Request(max_lut=300))
    caps = {f"max_{name}": int(n) for name, n in re.findall(r"--max-(\w+) (\d+)", str(error.value))}
    assert len(caps) == 3
    assert plan(BENCHMARK, Request(**caps)).fits


def test_too_large_a_model_names_the_memory_and_a_device():
    with pytest.raises(SedgenError, match=r"block RAMs.*--device (xc|ecp5)"):
        plan(benchmark_shape(filters=(64, 64, 64)))


def test_an_endless_design_cannot_pool_over_all_time():
    graph = next(g for g in map(random_network, range(20)) if g.output.shape[0] == 1)
    with pytest.raises(LayerError, match="collapses time"):
        plan(graph, Request(endless=True))
