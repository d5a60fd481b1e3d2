"""Events, and the text formats that they are written in."""

import csv
import re
import unicodedata
from collections.abc import Iterable
from typing import Literal, NamedTuple, TextIO

EventFormat = Literal["dcase", "audacity"]


class Event(NamedTuple):
    """Times are in seconds. `peak` is a detected event's highest smoothed probability."""

    onset: float
    offset: float
    label: str
    peak: float = 1.0


def label_key(label: str) -> str:
    """The form in which labels are compared, so that `Crying baby` is `crying_baby`."""
    return re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFKC", label).strip().rstrip(".").casefold())


class EventWriter:
    """DCASE lists have a header and name the file. Audacity label tracks have neither."""

    def __init__(self, file: TextIO, form: EventFormat = "dcase") -> None:
        self._file = file
        self._named = form == "dcase"
        self._rows = csv.writer(file, delimiter="\t", lineterminator="\n")
        if self._named:
            self._rows.writerow(["filename", "onset", "offset", "event_label"])

    def write(self, filename: str, events: Iterable[Event]) -> None:
        for event in events:
            row = [f"{event.onset:.3f}", f"{event.offset:.3f}", event.label]
            self._rows.writerow([_as_text(filename), *row] if self._named else row)
            self._file.flush()


def _as_text(filename: str) -> str:
    """The same path, spelled so that a spreadsheet does not take it for a formula."""
    return f"./{filename}" if len(filename) > 1 and filename[0] in "=+-@" else filename
