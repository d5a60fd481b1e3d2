"""How the bench's sources and sinks hold up a design."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Pauses:
    """After each beat: the chance of a pause of 1 to 4 cycles, and of one of up to `longest`."""

    short: float = 0.0
    long: float = 0.0
    longest: int = 1


@dataclass(frozen=True)
class Stalls:
    source: Pauses = Pauses()
    sink: Pauses = Pauses()


PATTERNS = {
    "none": Stalls(),
    "source": Stalls(source=Pauses(0.7, 0.05, 30)),
    "sink": Stalls(sink=Pauses(0.7, 0.05, 30)),
    "both": Stalls(Pauses(0.5), Pauses(0.5)),
    "long": Stalls(Pauses(0.1, 0.03, 300), Pauses(0.1, 0.03, 300)),
}


def stalls_for(latency: int, input_beats: int, output_beats: int) -> Stalls:
    """Short pauses everywhere, and a few for each input that are long enough to empty or fill the design."""
    return Stalls(
        Pauses(0.4, min(0.25, 4 / input_beats), 64 + latency // 8),
        Pauses(0.4, min(0.5, 4 / output_beats), 64 + min(2 * latency, 32 * latency // output_beats)),
    )
