"""Memories, cut into pieces that each map to exactly one block RAM, or left in logic."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Literal

from amaranth.hdl import Array, Cat, Module, Signal, Value
from amaranth.lib.memory import Memory

from .devices import Family, Resources
from .signals import wire

# Past this depth a delay line in logic is a RAM with two pointers, not a chain of registers.
LONGEST_CHAIN = 64
BITS_TO_AN_ADDRESS = 8


@cache
def _best_shape(family: Family, depth: int, width: int) -> tuple[int, int]:
    return min(family.ram_shapes, key=lambda s: (-(-depth // s[0]) * -(-width // s[1]), -(-depth // s[0])))


@dataclass(frozen=True)
class Store:
    """A memory with one registered read port. Its lowest `columns` columns are in block RAM.

    A column is as wide as the block RAM mode that wastes least, and `column_rams` blocks deep.
    """

    kind: Literal["rom", "ram", "delay"]
    depth: int
    width: int
    family: Family
    columns: int = 0

    @property
    def column_width(self) -> int:
        return _best_shape(self.family, self.depth, self.width)[1]

    @property
    def column_rams(self) -> int:
        return -(-self.depth // _best_shape(self.family, self.depth, self.width)[0])

    @property
    def _block_width(self) -> int:
        return min(self.columns * self.column_width, self.width)

    @property
    def _is_chain(self) -> bool:
        return self.kind == "delay" and self.depth <= LONGEST_CHAIN

    def savings(self) -> list[float]:
        """The LUTs that each column saves by moving to block RAM."""
        if self.depth < 4:
            return []
        whole, rest = divmod(self.width, self.column_width)
        widths = [self.column_width] * whole + [rest] * (rest > 0)
        for_a_bit = self._soft(self.width) / max(self.width, 1) - self._banked(1)
        return [width * for_a_bit for width in widths]

    @property
    def cost(self) -> Resources:
        soft = self.width - self._block_width
        in_flops = self.kind != "rom" and (
            self.family.is_ice40 or (self._is_chain and not self.family.is_xilinx)
        )
        pointers = (
            2 * self.depth.bit_length()
            if self.kind == "delay" and (self.columns or not self._is_chain)
            else 0
        )
        lut = self._soft(soft) + self._banked(self._block_width) + pointers
        return Resources(lut, soft * (self.depth if in_flops else 1), 0, self.columns * self.column_rams)

    def _banked(self, width: int) -> float:
        return width * (self.column_rams - 1) * (0.8 if self.family.lut_inputs == 4 else 0.4)

    def _soft(self, width: int) -> float:
        family, depth = self.family, self.depth
        if width == 0:
            return 0
        if self.kind == "rom":
            small = 1 << family.lut_inputs
            return width * (1 if depth <= small else depth * (0.115 if small == 16 else 0.024))
        if self._is_chain:
            return width * (
                depth if family.is_ice40 else -(-depth // 32) if family.is_xilinx and depth > 2 else 0
            )
        if family.is_ice40:
            return width * depth * 1.8 + depth
        if family.is_xilinx:
            banks = -(-depth // 64)
            per_slice = {"xc7": (4, 6, 3), "xcup": (8, 14, 7)}[family.name]
            luts = per_slice[0] * -(-width // per_slice[1 if depth <= 32 else 2])
            return banks * luts + width * -(-(banks - 1) // 3)
        banks = -(-depth // 16)
        return banks * 6 * -(-width // 4) + width * (banks - 1) * 0.9

    def rom(self, m: Module, words: list[int], address: Value, enable: Value) -> Value:
        """words[address], a cycle after `enable`."""
        return self._memory(m, address, enable, words, None)

    def sequence(self, m: Module, words: list[int], address: Value, enable: Value, step: Value) -> Value:
        """`rom`, for an address that counts round from 0 on each `step`.

        On LUT6 parts, each few bits in logic get their own copy of the address, a step behind the one
        before. That keeps its fan-out low, and stops Yosys sharing logic, at twice the size, between bits.
        """
        shared = self._block_width if self.family.lut_inputs == 6 and self.depth > 16 else self.width
        pieces = [self._memory(m, address, enable, words, None, shared)] if shared else []
        for lag, start in enumerate(range(shared, self.width, BITS_TO_AN_ADDRESS)):
            piece = Store("rom", self.depth, min(BITS_TO_AN_ADDRESS, self.width - start), self.family)
            if lag:
                before, address = address, Signal(len(address), init=-lag % self.depth, name="address")
                with m.If(step):
                    m.d.sync += address.eq(before)
            turn = lag % self.depth
            pieces.append(
                piece.rom(m, [word >> start for word in words[turn:] + words[:turn]], address, enable)
            )
        return wire(m, Cat(pieces), "row")

    def ram(self, m: Module, address: Value, enable: Value, write: tuple[Value, Value, Value]) -> Value:
        """`write` is (address, data, enable). Reading a word as it is written gives no defined value."""
        return self._memory(m, address, enable, [], write)

    def delay(self, m: Module, value: Value, enable: Value) -> Value:
        """`value` as it was `depth` enabled cycles ago."""
        in_ram = self._block_width if self._is_chain else self.width
        chained = value[in_ram:]
        with m.If(enable):
            for n in range(self.depth if in_ram < self.width else 0):
                link = Signal(len(chained), name=f"delayed_{n}", reset_less=True)
                m.d.sync += link.eq(chained)
                chained = link
        if not in_ram:
            return chained
        write_at = Signal(range(self.depth), reset_less=True)
        read_at = Signal.like(write_at, init=1 % self.depth)
        with m.If(enable):
            m.d.sync += [write_at.eq(read_at), read_at.eq(read_at + 1)]
            with m.If(read_at == self.depth - 1):
                m.d.sync += read_at.eq(0)
        return Cat(self._memory(m, read_at, enable, [], (write_at, value, enable), in_ram), chained)

    def _pieces(self, width: int) -> Iterator[tuple[int, int, bool]]:
        for start in range(0, self._block_width, self.column_width):
            yield start, min(start + self.column_width, width), True
        if self._block_width < width:
            yield self._block_width, width, False

    def _memory(
        self,
        m: Module,
        address: Value,
        enable: Value,
        words: list[int],
        write: tuple[Value, Value, Value] | None,
        width: int | None = None,
    ) -> Value:
        pieces = []
        for start, stop, in_block in self._pieces(self.width if width is None else width):
            style = "block" if in_block else "distributed" if write and not self.family.is_ice40 else "logic"
            depth = (
                min(_best_shape(self.family, self.depth, self.width)[0], self.depth)
                if in_block
                else self.depth
            )
            bits, mask, reads = (depth - 1).bit_length(), (1 << stop - start) - 1, []
            for first in range(0, self.depth, depth):
                # Even the last bank has the full depth, or synthesis might turn a few words into logic.
                m.submodules += (
                    memory := Memory(
                        shape=stop - start,
                        depth=depth,
                        init=[word >> start & mask for word in words[first : first + depth]],
                        attrs={"ram_style" if write else "rom_style": style, "no_rw_check": 1},
                    )
                )
                read = memory.read_port()
                m.d.comb += [read.addr.eq(address), read.en.eq(enable)]
                reads.append(read.data)
                if write:
                    port = memory.write_port()
                    m.d.comb += [port.addr.eq(write[0]), port.data.eq(write[1][start:stop])]
                    m.d.comb += port.en.eq(write[2] & (write[0][bits:] == first // depth))
            if len(reads) > 1:
                bank = Signal(range(len(reads)), reset_less=True)
                with m.If(enable):
                    m.d.sync += bank.eq(address[bits:])
                reads = [Array(reads)[bank]]
            pieces += reads
        return wire(m, Cat(pieces), "word")
