"""The VHDL writer against Amaranth's own simulator, on every kind of cell that Amaranth makes."""

import random
import subprocess

import pytest
from amaranth import Array, Cat, Instance, Module, Mux, Signal
from amaranth.back import rtlil
from amaranth.lib import memory, wiring
from amaranth.sim import Simulator

from sedgen.gen.vhdl.netlist import translate
from sedgen.model.errors import SedgenError

WIDTH = 1500
BENCH = f"""
library ieee; use ieee.std_logic_1164.all; use std.textio.all;
entity bench is end;
architecture a of bench is
  signal clk, rst : std_logic := '0';
  signal i : std_logic_vector(23 downto 0);
  signal o : std_logic_vector({WIDTH - 1} downto 0);
begin
  dut : entity work.process_1 port map (clk => clk, rst => rst, i => i, o => o);
  process
    variable row : line;
    variable word : std_logic_vector(i'range);
  begin
    while not endfile(input) loop
      readline(input, row); read(row, word); i <= word; wait for 1 ns;
      write(output, to_string(o) & LF);
      clk <= '1'; wait for 1 ns; clk <= '0';
    end loop;
    wait;
  end process;
end;
"""


class Everything(wiring.Component):
    i: wiring.In(24)
    o: wiring.Out(WIDTH)

    def elaborate(self, platform):
        m, i = Module(), self.i
        results = []
        operands = [i[:5], i[5:12].as_signed(), i[12], i[13].as_signed()]
        for a, b in zip(operands * 2, [i[14:18]] * 4 + [i[18:21].as_signed(), i[21]] * 2, strict=True):
            results += [a + b, a - b, a * b, a // b, a % b, a & b, a | b, a ^ b, -a, ~a, abs(a)]
            results += [a == b, a != b, a < b, a <= b, a > b, a >= b, a.any(), a.all(), a.xor(), a.bool()]
            results += [
                a << i[21:],
                a >> i[21:],
                a.as_unsigned().bit_select(i[21:], 3),
                Mux(b, a, 5),
                a + i[0:0],
            ]
        results.append(Array([i[:3], 6, i[4:6].as_signed()])[i[22:]])

        m.submodules.loop = inner = Module()
        counter, twin = Signal(6, init=37, name="signal"), Signal(name="SIGNAL", init=1)
        with inner.Switch(i[:3]):
            with inner.Case("1-0", 1):
                inner.d.sync += counter.eq(counter + i[3:6])
            with inner.Case(2):
                inner.d.sync += [counter[2:4].eq(i[6:]), twin.eq(~twin)]
        results += [counter, twin]

        for width, depth, writable in ((6, 8, True), (1, 2, True), (5, 1, True), (7, 5, False)):
            ram = memory.Memory(
                shape=width, depth=depth, init=[(n * 11 + 1) % 2**width for n in range(depth)]
            )
            m.submodules += ram
            writers = [ram.write_port(granularity=2 if width == 6 else None)] if writable else []
            for port in writers:
                m.d.comb += [port.addr.eq(i), port.data.eq(i[3:]), port.en.eq(i[10:])]
            readers = [ram.read_port(), ram.read_port(transparent_for=writers), ram.read_port(domain="comb")]
            for port in readers:
                m.d.comb += port.addr.eq(i[14:17] % depth)
                results.append(port.data)
            m.d.comb += [port.en.eq(i[20:22].any()) for port in readers[:2]]
        assert len(Cat(results)) <= WIDTH
        m.d.comb += self.o.eq(Cat(results))
        return m


def test_vhdl_does_what_amaranth_does(ghdl, tmp_path):
    numbers = random.Random(0)
    words, design, expected = [numbers.getrandbits(24) for _ in range(300)], Everything(), []

    async def bench(context):
        for word in words:
            context.set(design.i, word)
            expected.append(f"{context.get(design.o):0{WIDTH}b}")
            await context.tick()

    simulator = Simulator(design)
    simulator.add_clock(1e-6)
    simulator.add_testbench(bench)
    simulator.run()

    vhdl = translate(rtlil.convert(Everything(), name="process"))
    assert vhdl.top == "process_1"
    (tmp_path / "all.vhd").write_text(vhdl.text + BENCH)
    run = subprocess.run(
        [ghdl, "-c", "--std=08", "all.vhd", "-r", "bench", "--ieee-asserts=disable"],
        cwd=tmp_path,
        input="".join(f"{word:024b}\n" for word in words),
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stderr + run.stdout[-500:]
    assert run.stdout.split() == expected


def test_a_vendor_primitive_is_refused():
    m, result = Module(), Signal(32)
    m.submodules.dsp = Instance("SB_MAC16", o_O=result)
    with pytest.raises(SedgenError, match="SB_MAC16 cell 'dsp'"):
        translate(rtlil.convert(m, ports=[result]))
