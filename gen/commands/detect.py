"""`sedgen detect`."""

import io
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, TextIO, cast

from ...model.errors import SedgenError
from .detector_options import add_integer_front_end
from .options import positive_number

if TYPE_CHECKING:
    from ...model.audio.features import Floats
    from ...model.detection.events import EventWriter

_IMAGES = (".png", ".svg", ".pdf")
_MOST_PLOTS = 20


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("audio", metavar="AUDIO", nargs="+", help="files, folders, or - for raw 16-bit PCM on standard input")
    add(
        "--detector", metavar="DETECTOR", help="a detector's folder or a shipped one's name (default: scream)"
    )
    add(
        "-o", "--output", metavar="EVENTS.tsv", type=Path, help="the file to write (default: standard output)"
    )
    add(
        "--format",
        type=str.lower,
        choices=("dcase", "audacity"),
        default="dcase",
        help="a DCASE list (the default) or an Audacity label track; several tracks go in the folder -o",
    )
    add(
        "--plot",
        metavar="IMAGE",
        type=Path,
        nargs="?",
        const=Path("sedgen-detect.png"),
        help="draw the spectrogram, score and events in a .png, .svg or .pdf (default: sedgen-detect.png)",
    )
    add("--rate", metavar="HZ", type=positive_number, help="the raw PCM's rate (default: the detector's)")
    add(
        "--channels", metavar="N", type=positive_number, default=1, help="the raw PCM's channels (default: 1)"
    )
    add_integer_front_end(parser)


def run(args: Namespace) -> None:
    from ...model.detection.listener import load_detector
    from ...model.outputs import new_file

    detector = load_detector(args.detector, integer_front_end=args.integer_front_end)
    sources = _sources(args, detector.settings.front_end.sample_rate)
    if args.plot and (args.plot.suffix.lower() not in _IMAGES or len(sources) > _MOST_PLOTS):
        raise SedgenError(
            f"--plot draws up to {_MOST_PLOTS} recordings, in a file that ends in {', '.join(_IMAGES)}"
        )
    total = 0
    with ExitStack() as outputs:
        if args.plot:
            from matplotlib.figure import Figure

            from ..detection.sketch import Sketch

            image = outputs.enter_context(new_file(args.plot))
            figure = Figure(figsize=(11, 3.6 * len(sources)), layout="constrained")
            panels = iter(figure.subfigures(len(sources), squeeze=False)[:, 0])
        for name, writer in _writers(args, list(sources), outputs):
            sketch = Sketch(detector) if args.plot else None
            for event in (sketch.listen if sketch else detector.events)(sources[name]):
                writer.write(name, [event])
                total += 1
            if sketch:
                sketch.draw(next(panels), name)
        if args.plot:
            figure.savefig(image, dpi=120)
    if written := [str(path) for path in (args.output, args.plot) if path]:
        print(
            f"Events: {total:,}. Recordings: {len(sources):,}. Wrote {' and '.join(written)}", file=sys.stderr
        )


def _sources(args: Namespace, rate: int) -> dict[str, Iterator["Floats"]]:
    from ...model.audio.files import stream_audio, stream_pcm
    from ..detection.api import find_recordings

    if "-" not in args.audio:
        return {name: stream_audio(path, rate) for name, path in find_recordings(args.audio).items()}
    if len(args.audio) > 1:
        raise SedgenError("give either files or - for standard input, not both")
    return {
        "-": stream_pcm(cast(io.BufferedIOBase, sys.stdin.buffer), args.rate or rate, args.channels, rate)
    }


def _writers(args: Namespace, names: list[str], outputs: ExitStack) -> Iterator[tuple[str, "EventWriter"]]:
    from ...model.detection.events import EventWriter
    from ...model.outputs import new_file, new_folder

    def create(path: Path) -> TextIO:
        return path.open("w", encoding="utf-8", errors="surrogateescape", newline="")

    if args.format == "dcase" or (len(names) == 1 and not (args.output and args.output.is_dir())):
        file = sys.stdout
        if args.output:
            file = outputs.enter_context(create(outputs.enter_context(new_file(args.output))))
        writer = EventWriter(file, args.format)
        yield from ((name, writer) for name in names)
        return
    if not args.output:
        raise SedgenError("an Audacity label track holds one recording; for several, name a folder with -o")
    folder = outputs.enter_context(new_folder(args.output, "set of label tracks"))
    for name in names:
        parts = [part for part in Path(name).parts if part not in ("/", "..")]
        track = folder.joinpath(*parts).with_suffix(".txt")
        if track.exists():
            raise SedgenError(f"{name} and another recording would share the label track {track.name}")
        track.parent.mkdir(parents=True, exist_ok=True)
        with create(track) as file:
            yield name, EventWriter(file, "audacity")
