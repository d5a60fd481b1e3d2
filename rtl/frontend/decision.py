"""Smoothing and thresholds, by the rule of `model.detection.decision`."""

from amaranth import Array, Cat, Module, Shape, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ...model.detection.decision import Rule
from ..counter import at_least
from .parts import count, shape_for


def decisions(classes: int, score: Shape) -> stream.Signature:
    """One for each class and frame. `peak` matters when an event `ends`."""
    return stream.Signature(
        data.StructLayout({"index": range(classes), "begins": 1, "ends": 1, "peak": score})
    )


class Decider(wiring.Component):
    """Takes a logit for each class in turn, in three cycles. `alarm` is high while any class is active.

    The classes' states stand in a ring that turns once a frame, so one datapath serves them all.
    """

    def __init__(self, rules: tuple[Rule, ...], low: int, high: int) -> None:
        self._rules = rules
        starts = [rule.off - 1 for rule in rules]
        self.score = shape_for(min(low, -1, *starts), max(high, *starts))
        logits = stream.Signature(shape_for(low, high))
        super().__init__({"i": In(logits), "o": Out(decisions(len(rules), self.score)), "alarm": Out(1)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        i, o, rules, index = self.i, self.o, self._rules, self.o.payload.index
        wide = Shape(self.score.width + max(rule.smoothing for rule in rules), self.score.signed)
        layout = data.StructLayout({"total": wide, "peak": self.score, "active": 1})
        ring = [
            Signal(layout, init={"total": rule.first_total}, name=f"class{n}") for n, rule in enumerate(rules)
        ]
        state, score, active = ring[0], Signal(self.score), Signal()

        with m.Switch(index):
            for n, rule in enumerate(rules):
                with m.Case(n) if n else m.Case(0, *range(len(rules), 1 << len(index))):
                    m.d.comb += score.eq(state.total.shift_right(rule.smoothing))
        stays = Array(at_least(score, rule.off) for rule in rules)[index]
        starts = Array(at_least(score, rule.on) for rule in rules)[index]
        m.d.comb += [active.eq(starts | stays & state.active), o.payload.peak.eq(state.peak)]
        m.d.sync += self.alarm.eq(Cat(each.active for each in ring).any())

        with m.FSM():
            with m.State("smooth"):
                m.d.comb += i.ready.eq(1)
                with m.If(i.valid):
                    m.d.sync += state.total.eq(state.total - score + i.payload)
                    m.next = "compare"
            with m.State("compare"):
                m.d.sync += [
                    o.payload.begins.eq(active & ~state.active),
                    o.payload.ends.eq(~active & state.active),
                ]
                m.d.sync += state.active.eq(active)
                with m.If(~state.active | (score > state.peak)):
                    m.d.sync += state.peak.eq(score)
                m.next = "emit"
            with m.State("emit"):
                m.d.comb += o.valid.eq(1)
                with m.If(o.ready):
                    m.d.sync += [each.eq(ring[(n + 1) % len(ring)]) for n, each in enumerate(ring)]
                    count(m, index, len(rules))
                    m.next = "smooth"
        return m
