import numpy as np
import pytest
from graphs import ONE, random_codes, random_graph

from sedgen.model import golden
from sedgen.model.errors import LayerError
from sedgen.model.graph import GraphBuilder
from sedgen.model.ops import Conv, Pool, Reshape, Slide
from sedgen.model.streaming import Stream, Timing, timings
from sedgen.model.tensor import Tensor


@pytest.mark.parametrize("seed", range(40))
def test_any_chunks_give_the_whole_clips_output(seed):
    graph = random_graph(seed, endless=True)
    (codes,) = random_codes(graph.input, 1, seed)
    cuts = np.sort(np.random.default_rng(seed).integers(0, len(codes) + 1, 5))
    stream = Stream(graph)
    rows = [*map(stream.push, np.split(codes, cuts)), stream.flush()]
    assert np.array_equal(np.concatenate(rows), golden.run(graph, codes[None])[0])


def test_history_and_lookahead_add_up_through_a_stride():
    builder = GraphBuilder(Tensor((32, 1, 1), 0, 7))
    builder.add(Pool("halve", "max", Slide(2, 2), Slide()))
    builder.add(Conv("conv", np.ones((3, 1, 1, 1), int), [0], ONE, Slide(3, 1, 2, 3, 1)))
    graph = builder.finish()
    assert timings(graph)[-1] == Timing(stride=2, history=6, lookahead=3)
    stream = Stream(graph)
    assert [len(stream.push(np.zeros((1, 1, 1), int))) for _ in range(8)] == [0, 0, 0, 1, 0, 1, 0, 1]


@pytest.mark.parametrize("op", [Pool("whole", "mean", Slide(8), Slide()), Reshape("whole", (16,))])
def test_collapsing_time_is_refused(op):
    builder = GraphBuilder(Tensor((8, 1, 2), 0, 7))
    builder.add(op)
    with pytest.raises(LayerError, match=r"'whole'.*endless"):
        Stream(builder.finish())
