"""A whole node: what its microphone gives in, and every byte of its UART out."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from ..detection.decision import Decider
from ..detection.listener import Detector
from ..errors import SedgenError
from ..streaming import Stream
from ..tensor import Ints, bits_for
from . import protocol
from .features import IntegerFrontEnd
from .filters import SAMPLE_RATE
from .meter import DEFAULT_SENSITIVITY, Meter, level_logarithm
from .microphone import SETTLE_SAMPLES, Conditioner, PdmDecimator

Microphone = Literal["pdm", "i2s"]
MICROPHONES: tuple[Microphone, ...] = "pdm", "i2s"


@dataclass(frozen=True)
class NodeSpec:
    """All that decides a node's output. `settle` samples are dropped while the microphone wakes."""

    detector: Detector
    microphone: Microphone = "pdm"
    sensitivity: float = DEFAULT_SENSITIVITY
    settle: int = SETTLE_SAMPLES

    def __post_init__(self) -> None:
        settings = self.detector.settings
        if self.microphone not in MICROPHONES:
            raise SedgenError(f"unknown microphone '{self.microphone}'; choose {' or '.join(MICROPHONES)}")
        if settings.task != "events":
            raise SedgenError("this detector classifies blocks of frames; a node needs one that finds events")
        if settings.front_end.sample_rate != SAMPLE_RATE:
            raise SedgenError(
                f"a node listens at {SAMPLE_RATE} Hz, and this detector at "
                f"{settings.front_end.sample_rate} Hz; train it with sample_rate = {SAMPLE_RATE}"
            )
        if len(settings.labels) > protocol.MOST_CLASSES:
            raise SedgenError(
                f"a node reports up to {protocol.MOST_CLASSES} classes, not {len(settings.labels)}"
            )
        level_logarithm(self.sensitivity)

    @cached_property
    def front_end(self) -> IntegerFrontEnd:
        graph = self.detector.graph
        return IntegerFrontEnd(self.detector.settings.front_end, graph.input, graph.encoding)

    @cached_property
    def info(self) -> protocol.Info:
        detector, zero_point = self.detector, self.detector.graph.output.zero_point
        scales = zip(detector.settings.names, detector.scales.tolist(), strict=True)
        classes = tuple(protocol.ClassInfo(name, scale, zero_point) for name, scale in scales)
        frame_samples = detector.timing.stride * detector.settings.front_end.hop
        return protocol.Info(frame_samples, detector.settings.delay, classes)

    @property
    def peak_digits(self) -> int:
        """The hex digits of a score in two's complement."""
        output, starts = self.detector.graph.output, [rule.off - 1 for rule in self.detector.rules]
        return protocol.digits_for(bits_for(min(output.low, -1, *starts), max(output.high, *starts)))

    def samples_needed(self, frame: int) -> int:
        """How many samples the network needs for this frame of its output."""
        hop, timing = self.detector.settings.front_end.hop, self.detector.timing
        return (frame * timing.stride + timing.lookahead + 1) * hop


class NodeTwin:
    """`uart` holds the bytes so far, and `alarm_frames` the frames that turned the alarm on or off."""

    def __init__(self, spec: NodeSpec) -> None:
        self.uart = bytearray(spec.info.line())
        self.alarm_frames: list[int] = []
        self._spec = spec
        self._decimator = PdmDecimator() if spec.microphone == "pdm" else None
        self._conditioner, self._meter = Conditioner(spec.settle), Meter(spec.sensitivity)
        self._framer, self._network = spec.front_end.framer(), Stream(spec.detector.graph)
        self._decider = Decider(spec.detector.rules)
        self._active = [False] * len(spec.info.classes)
        self._levels: list[int] = []
        self.samples = self.frames = self._seconds = 0

    @property
    def alarm(self) -> bool:
        return any(self._active)

    def push(self, values: Ints) -> None:
        """Take a PDM microphone's bits, or an I2S one's 16-bit samples."""
        spec = self._spec
        samples = self._conditioner.push(self._decimator.push(values) if self._decimator else values)
        self.samples += len(samples)
        self._levels += self._meter.push(samples).tolist()
        codes = spec.front_end.codes(self._framer.push(samples))
        logits = self._network.push(codes.reshape(len(codes), *spec.detector.graph.input.shape[1:]))
        for row in logits.reshape(-1, 1, len(self._active)):
            self._decide(row)
            while self._seconds < spec.samples_needed(self.frames) // SAMPLE_RATE:
                self.uart += protocol.level_line(self._seconds, self._levels.pop(0)) + spec.info.line()
                self._seconds += 1
            self.frames += 1

    def _decide(self, row: Ints) -> None:
        info = self._spec.info
        ended = {run.index: run for run in self._decider.push(row)[1]}
        begun = {run.index for run in self._decider.finish() if run.first == self.frames}
        for index in sorted(ended.keys() | begun):
            if index in begun:
                self.uart += info.begin_line(index, self.frames)
            else:
                self.uart += info.end_line(*ended[index], self._spec.peak_digits)
            alarm, self._active[index] = self.alarm, index in begun
            if alarm != self.alarm:
                self.alarm_frames.append(self.frames)
