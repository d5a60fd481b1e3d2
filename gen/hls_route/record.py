"""hls.json: what sedgen knows about a project before any HLS tool has run."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from ...hls.estimate import LayerEstimate
from ...hls.reports import Figure, Figures
from ...hls.target import Target
from ...model.errors import SedgenError

FORMAT = 1
RECORD = "hls.json"


@dataclass(frozen=True)
class Record:
    """`outdated` lists, with their timestamps, tools' reports that were in the folder before this project."""

    model: str
    target: Target
    device: str
    reuse: int
    layers: tuple[LayerEstimate, ...]
    estimates: Figures
    rtl: Figures
    notes: tuple[str, ...] = ()
    outdated: dict[str, int] = field(default_factory=dict)


def write_record(record: Record, folder: Path) -> None:
    (folder / RECORD).write_text(json.dumps({"format": FORMAT} | asdict(record), indent=1) + "\n")


def read_record(folder: Path) -> Record | None:
    """None for a folder that sedgen did not write."""
    path = folder / RECORD
    if not path.is_file():
        return None
    try:
        table = json.loads(path.read_bytes())
        if table["format"] != FORMAT:
            raise SedgenError(f"{path} has format {table['format']}; this sedgen reads {FORMAT}. Upgrade it")
        estimates, rtl = (
            {name: Figure(figure["value"] + 0, figure["source"]) for name, figure in table[key].items()}
            for key in ("estimates", "rtl")
        )
        return Record(
            table["model"],
            Target(**table["target"]),
            table["device"],
            int(table["reuse"]),
            tuple(LayerEstimate(**layer) for layer in table["layers"]),
            estimates,
            rtl,
            tuple(table["notes"]),
            dict(table["outdated"]),
        )
    except (ValueError, KeyError, TypeError, AttributeError):
        raise SedgenError(f"{path} is damaged; write the project again with `sedgen hls`") from None
