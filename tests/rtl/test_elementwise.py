import numpy as np
from blocks import through

from sedgen.rtl.block import Format
from sedgen.rtl.core import Cell, Circuit
from sedgen.rtl.devices import ICE40
from sedgen.rtl.elementwise import Join, LookUp, Search
from sedgen.rtl.window import Window
from sedgen.sim.block import BlockBench

CODES = np.arange(-32, 32).reshape(2, -1)


def test_a_table_takes_negative_codes():
    values = np.random.default_rng(0).integers(0, 512, 64)
    block = LookUp(Format(2, 6, True), ICE40, Format(2, 9), values, -32)
    assert np.array_equal(through([block], CODES, 32).ravel(), values)


def test_a_search_counts_the_edges_passed():
    edges = np.array([-31, -20, -3, 0, 1, 17, 31])
    got = through([Search(Format(2, 6, True), ICE40, edges)], CODES, 32)
    assert np.array_equal(got.ravel(), np.searchsorted(edges, CODES.ravel(), side="right"))


def test_a_forked_stream_adds_to_itself():
    byte = Format(1, 8)
    fifos = [Cell(Window(byte, ICE40, ahead=ahead), (0,)) for ahead in (2, 9)]
    circuit = Circuit(byte, [*fifos, Cell(Join(byte, byte, ICE40, Format(1, 9)), (1, 2))])
    assert BlockBench(circuit).exercise(range(256), 256).beats == list(range(0, 512, 2))
