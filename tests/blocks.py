"""Stream blocks as plain functions of arrays."""

import numpy as np

from sedgen.gen.planning.schedule import schedule
from sedgen.rtl.core import Cell, Circuit
from sedgen.sim.block import BlockBench


def pack(beats, format):
    mask = 2**format.bits - 1
    return [sum((int(x) & mask) << n * format.bits for n, x in enumerate(beat)) for beat in beats]


def unpack(words, format):
    lanes = np.array(
        [[word >> n * format.bits & 2**format.bits - 1 for n in range(format.lanes)] for word in words]
    )
    return lanes - (lanes >> format.bits - 1 << format.bits) * format.signed


def through(blocks, values, beats_out):
    """The output beats for a batch of inputs, the same under every stall pattern and after a reset.

    Unless the blocks would need FIFOs between them, the first output ends when they predict.
    """
    beats = np.reshape(values, (-1, blocks[0].i.lanes))
    result = BlockBench(Circuit.chain(*blocks)).exercise(pack(beats, blocks[0].i), beats_out)
    timing = schedule(
        [Cell(block, (n,)) for n, block in enumerate(blocks)],
        len(beats) // len(values),
        beats_out // len(values),
    )
    if all(getattr(blocks[n], "ahead", 0) >= ahead for (n, _), ahead in timing.ahead.items()):
        assert result.cycles[beats_out // len(values) - 1] - result.input_cycles[0][0] == timing.latency
    return unpack(result.beats, blocks[-1].o)
