from hypothesis import given
from hypothesis import strategies as st

from sedgen.hls.fifos import BEATS_IN_FLIGHT, fifo_depths
from sedgen.hls.lowering import lower
from sedgen.model.ops import Add, Slide


def finishes(flow, depths, in_flight):
    """Run the stages with blocking reads and writes, each holding back `in_flight` beats' results."""
    held = dict.fromkeys(range(len(flow.streams)), 0) | {0: flow.streams[0].beats}

    def steps(stage):
        total, read = flow.streams[stage.inputs[0]].beats, 0
        for need in [*stage.needs.tolist(), None]:
            while read < (total if need is None else min(need + in_flight, total)):
                yield from ((stream, -1) for stream in stage.inputs)
                read += 1
            yield from ((stream, 1) for stream in stage.outputs if need is not None)

    waiting = [list(steps(stage))[::-1] for stage in flow.stages]
    moved = True
    while moved:
        moved = False
        for todo in waiting:
            while todo and 0 <= held[todo[-1][0]] + todo[-1][1] <= depths.get(todo[-1][0], 1 << 30):
                stream, change = todo.pop()
                held[stream] += change
                moved = True
    return not any(waiting)


@given(st.data())
def test_no_graph_deadlocks(network, data):
    net = network((data.draw(st.integers(4, 16)), data.draw(st.integers(1, 6)), 2))
    shape, same_shape = net.tensors[0].shape, [0]
    for step in data.draw(st.lists(st.sampled_from(["conv", "add", "add", "strided"]), max_size=8)):
        if step == "conv":
            size, dilation = data.draw(st.integers(1, 4)), data.draw(st.integers(1, 3))
            before = data.draw(st.integers(0, (size - 1) * dilation))
            net.conv(2, Slide(size, 1, dilation, before, (size - 1) * dilation - before), span=(0, 1))
        elif step == "strided":
            net.reshape(shape[0] * shape[1], 2, 1)
            net.conv(2, Slide(2, after=1), Slide(2, stride=2), span=(0, 1))
            net.reshape(*shape)
        else:
            net.add(Add("add"), data.draw(st.sampled_from(same_shape)), len(net.nodes))
        same_shape.append(len(net.nodes))
    flow = lower(net.finish(), 1)
    assert finishes(flow, fifo_depths(flow), data.draw(st.sampled_from([0, BEATS_IN_FLIGHT])))


def test_a_skip_holds_a_few_rows_and_needs_them(network):
    net = network((200, 32, 2))
    net.residual(2)
    flow = lower(net.finish(), 1)
    depths = fifo_depths(flow)
    skip = flow.stages[-1].inputs[0]
    assert depths[skip] < 4 * 32
    assert finishes(flow, depths, BEATS_IN_FLIGHT)
    assert not finishes(flow, depths | {skip: 32}, 0)
