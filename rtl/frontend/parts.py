"""The memories, the multiplier and the small pieces of arithmetic that the blocks share."""

from amaranth import C, ClockSignal, Instance, Module, Mux, Shape, Signal, Value, signed
from amaranth.lib import stream, wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from ...model.tensor import Ints
from ..counter import at_least
from ..devices import Family

SPRAM_WORDS = 16384
# The name of a memory whose first contents do not matter.
UNINITIALISED = "uninitialised"


def shape_for(low: int, high: int) -> Shape:
    return Shape.cast(range(low, high + 1))


def clip(value: Value, low: int, high: int) -> Value:
    return Mux(at_least(value, high + 1), high, Mux(at_least(value, low), value, low))


def rom(m: Module, name: str, entries: Ints, address: Value) -> Value:
    """The entry at `address`, a cycle later."""
    shape = shape_for(int(entries.min()), max(int(entries.max()), 1))
    # Logic is what a node is short of, so even small tables go to block RAM.
    attributes = {"rom_style": "block"}
    m.submodules[name] = memory = Memory(
        shape=shape, depth=len(entries), init=entries.tolist(), attrs=attributes
    )
    port = memory.read_port()
    m.d.comb += port.addr.eq(address)
    return port.data


def count(m: Module, counter: Signal, length: int) -> Value:
    """Step a counter through `length` values, and say whether it stands at the last."""
    last = counter == length - 1
    wraps_by_itself = length == 1 << len(counter)
    m.d.sync += counter.eq(counter + 1 if wraps_by_itself else Mux(last, 0, counter + 1))
    return last


def emit_state(m: Module, o: stream.Interface, then: str) -> None:
    """The state "emit" of a block's FSM, which offers a beat until it is taken."""
    with m.State("emit"):
        m.d.comb += o.valid.eq(1)
        with m.If(o.ready):
            m.next = then


class SinglePortRam(wiring.Component):
    """Up to 16,384 words of 16 bits: one SPRAM on an iCE40.

    `q` is the word at the previous cycle's address. It is undefined after a write, as are unwritten words.
    """

    def __init__(self, family: Family, depth: int, width: int = 16) -> None:
        if depth > SPRAM_WORDS or width > 16:
            raise ValueError(f"{depth} words of {width} bits do not fit one SPRAM")
        self._family, self._depth = family, depth
        super().__init__({"address": In(range(depth)), "write": In(1), "d": In(width), "q": Out(width)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        if self._family.is_ice40:
            address, d, q = Signal(14), Signal(16), Signal(16)
            m.d.comb += [address.eq(self.address), d.eq(self.d), self.q.eq(q)]
            m.submodules.spram = Instance(
                "SB_SPRAM256KA",
                i_CLOCK=ClockSignal(), i_ADDRESS=address, i_WREN=self.write, i_DATAIN=d, o_DATAOUT=q,
                i_MASKWREN=C(15), i_CHIPSELECT=C(1), i_STANDBY=C(0), i_SLEEP=C(0), i_POWEROFF=C(1),
            )  # fmt: skip
        else:
            m.submodules[UNINITIALISED] = memory = ram(self.d.shape(), self._depth)
            writer, reader = memory.write_port(), memory.read_port()
            m.d.comb += [writer.addr.eq(self.address), writer.data.eq(self.d), writer.en.eq(self.write)]
            m.d.comb += [reader.addr.eq(self.address), self.q.eq(reader.data)]
        return m


def ram(shape: Shape, depth: int) -> Memory:
    """A memory whose user ignores a word read as it is written, so that Yosys adds no logic for that."""
    return Memory(shape=shape, depth=depth, init=[], attrs={"no_rw_check": 1})


class Mac(wiring.Component):
    """A 16×16 multiplier with a 32-bit accumulator: one DSP, and no logic on an iCE40.

    With `add`, `a * b` is in `total` two cycles later. With `load`, `total` is `start` one cycle later.
    """

    def __init__(self, family: Family) -> None:
        self._family = family
        factors = {"a": In(signed(16)), "b": In(signed(16)), "add": In(1)}
        super().__init__({**factors, "start": In(signed(32)), "load": In(1), "total": Out(signed(32))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        adding = Signal()
        m.d.sync += adding.eq(self.add)
        if not self._family.is_ice40:
            a, b = Signal(signed(16), reset_less=True), Signal(signed(16), reset_less=True)
            m.d.sync += [a.eq(self.a), b.eq(self.b)]
            with m.If(self.load | adding):
                m.d.sync += self.total.eq(Mux(self.load, self.start, self.total + a * b))
            return m
        hold = ~(adding | self.load)
        unused = (
            "AHOLD BHOLD CHOLD DHOLD IRSTTOP IRSTBOT ORSTTOP ORSTBOT ADDSUBTOP ADDSUBBOT CI ACCUMCI SIGNEXTIN"
        )
        m.submodules.dsp = Instance(
            "SB_MAC16",
            p_A_REG=C(1), p_B_REG=C(1), p_A_SIGNED=C(1), p_B_SIGNED=C(1),
            # Each half adds its half of the product to its own register, and the carry joins them.
            p_TOPADDSUB_LOWERINPUT=C(2), p_BOTADDSUB_LOWERINPUT=C(2), p_TOPADDSUB_CARRYSELECT=C(3),
            p_TOPOUTPUT_SELECT=C(1, 2), p_BOTOUTPUT_SELECT=C(1, 2),
            i_CLK=ClockSignal(), i_CE=C(1), i_A=self.a, i_B=self.b, i_C=self.start[16:], i_D=self.start[:16],
            i_OLOADTOP=self.load, i_OLOADBOT=self.load, i_OHOLDTOP=hold, i_OHOLDBOT=hold, o_O=self.total,
            **{f"i_{name}": C(0) for name in unused.split()},
        )  # fmt: skip
        return m
