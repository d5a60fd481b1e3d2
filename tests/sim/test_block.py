"""The bench must pass sound blocks, and catch each kind of fault in unsound ones."""

import random

import pytest
from amaranth import Module, Signal, signed
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from sedgen.sim.bench import SimulationError
from sedgen.sim.block import BlockBench, run_block


class RunningSum(wiring.Component):
    """Emits the sum so far, one cycle later, with an optional fault."""

    def __init__(self, fault=None):
        self.fault = fault
        super().__init__({"i": In(stream.Signature(16)), "o": Out(stream.Signature(16))})

    def elaborate(self, platform):
        m = Module()
        total = Signal.like(self.o.payload, reset_less=self.fault == "keeps state")
        full = Signal()
        m.d.comb += [self.o.payload.eq(total), self.o.valid.eq(full), self.i.ready.eq(~full | self.o.ready)]
        with m.If(self.i.ready):
            m.d.sync += full.eq(self.i.valid)
            with m.If(self.i.valid | (self.fault == "reads idle data")):
                m.d.sync += total.eq(total + self.i.payload)
        if self.fault == "ignores ready":
            m.d.comb += self.i.ready.eq(1)
        if self.fault == "waits for ready":
            m.d.comb += self.o.valid.eq(full & self.o.ready)
        return m


class SumAndDifference(wiring.Component):
    i: In(stream.Signature(signed(8))).array(2)
    o: Out(stream.Signature(signed(9))).array(2)

    def elaborate(self, platform):
        m = Module()
        go = self.i[0].valid & self.i[1].valid & ~self.o[0].valid & ~self.o[1].valid
        a, b = self.i[0].payload, self.i[1].payload
        for i, o, value in zip(self.i, self.o, (a + b, a - b), strict=True):
            m.d.comb += i.ready.eq(go)
            with m.If(go):
                m.d.sync += [o.valid.eq(1), o.payload.eq(value)]
            with m.Elif(o.ready):
                m.d.sync += o.valid.eq(0)
        return m


class WideWire(wiring.Component):
    i: In(stream.Signature(9001))
    o: Out(stream.Signature(9001))

    def elaborate(self, platform):
        m = Module()
        wiring.connect(m, wiring.flipped(self.i), wiring.flipped(self.o))
        return m


VALUES = list(range(1, 101))
SUMS = [sum(VALUES[: n + 1]) for n in range(100)]


def test_a_sound_block_gives_its_beats_and_their_cycles():
    result = BlockBench(RunningSum()).exercise(VALUES, 100)
    assert result.beats == SUMS
    assert result.cycles == [cycle + 1 for cycle in result.input_cycles[0]]
    assert result.latency == 100


def test_stalls_slow_a_run_and_follow_the_seed():
    bench = BlockBench(RunningSum())
    first, again, other = (bench.run(VALUES, 100, stalls="long", seed=seed) for seed in (1, 1, 2))
    assert first.beats == other.beats == SUMS
    assert first.cycles == again.cycles != other.cycles
    assert first.latency > 200


def test_payloads_may_be_very_wide():
    values = [random.Random(seed).getrandbits(9000) for seed in range(3)]
    assert run_block(WideWire(), values, 3, stalls="both").beats == values


def test_several_signed_streams():
    result = BlockBench(SumAndDifference()).exercise([[-128, 5, 127], [-128, 9, -128]], 3)
    assert result.outputs == [[-256, 14, -1], [0, -4, 255]]


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("ignores ready", "stalls 'sink': stream 'o' broke the handshake"),
        ("waits for ready", "stalls 'sink': time-out .* stream 'i' is stalled"),
        ("reads idle data", "in an undisturbed run"),
    ],
)
def test_faults_are_caught(fault, message):
    with pytest.raises(SimulationError, match=message):
        BlockBench(RunningSum(fault)).exercise(VALUES, 100, patience=1000)


def test_a_reset_in_mid_stream_shows_state_that_survives_it():
    bench = BlockBench(RunningSum("keeps state"))
    assert bench.run(VALUES, 100).beats == SUMS
    assert bench.run(VALUES, 100, reset_at=20).beats != SUMS


@pytest.mark.parametrize(
    ("count", "message"), [(99, "'o' has a beat left over"), (101, "'o' is stalled after 100 beats")]
)
def test_the_number_of_beats_is_checked(count, message):
    with pytest.raises(SimulationError, match=message):
        run_block(RunningSum(), VALUES, count, patience=1000)


def test_waves_hold_the_blocks_signals(tmp_path):
    run_block(RunningSum(), VALUES, 100, waves=tmp_path / "waves.vcd")
    waves = (tmp_path / "waves.vcd").read_text()
    assert " total " in waves
    assert f"b{SUMS[-1]:016b} " in waves
