"""Label files as people have them: clip tables, DCASE lists and Audacity label tracks."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from ..errors import SedgenError
from .events import label_key

LARGEST_BYTES = 256 << 20

# For each field, the column names that mean it, best first, in lower case and without separators.
_COLUMNS = {
    "file": "filename file fname filepath path audiofilename audiofile audiopath slicefilename wav audio",
    "label": "eventlabel eventlabels label labels category class classname scenelabel event tags tag "
    "classlabel target classid",
    "onset": "onset eventonset onsettime start starttime startseconds begin begintime",
    "offset": "offset eventoffset offsettime end endtime endseconds stop stoptime",
    "fold": "fold split subset",
    "group": "group speaker speakerid sourceid srcfile fsid sourcefile sourcerecording identifier",
    "author": "author",
    "licence": "licence license",
}
_DELIMITERS = "\t;,|"
_TITLE_LINES = 30
_TIME = re.compile(r"[+-]?(\d+:){0,2}(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?", re.IGNORECASE)
_NOTHING = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "-"})

_Lines = list[tuple[int, list[str]]]
_Fields = Iterator[tuple[int, dict[str, str]]]


@dataclass(frozen=True)
class Row:
    """One line. A label track has no `file`, a clip label no `span`, and a file without events no label."""

    file: str = ""
    labels: tuple[str, ...] = ()
    span: tuple[float, float] | None = None
    fold: str = ""
    group: str = ""
    author: str = ""
    licence: str = ""


def read_annotations(path: Path) -> list[Row]:
    text = _read_text(path)
    try:
        header = _find_header(text)
        cells = _under_header(text, *header) if header else _without_header(text)
        rows = [_row(number, fields) for number, fields in cells]
    except (ValueError, csv.Error) as error:
        raise SedgenError(f"{path}: {error}") from None
    if len({bool(row.file) for row in rows}) > 1:
        raise SedgenError(f"{path}: some lines start with a file's name, and others with a time")
    if rows and all(_span_is_in_name(row) for row in rows):
        rows = [replace(row, span=None) for row in rows]
    return _split_labels(rows)


def lists_clips(path: Path) -> bool:
    """Whether a file in a data folder is meant as its table, and not as a licence or other notes."""
    if re.match(r"readme|licen[cs]e|attribution|credits|notice", path.name, re.IGNORECASE):
        return False
    with path.open("rb") as file:
        start = file.read(1 << 14).decode("utf-8-sig", "replace").replace("\0", "")
    if header := _find_header(start):
        return {"file", "label"} <= header[2].keys()
    first_cell_is_audio = r'"?[^\t;,|]+\.(wav|flac|ogg|mp3|opus|aiff?)"?[\t;,| ]'
    rows = [line for line in start.splitlines() if line.strip()]
    return 2 * sum(bool(re.match(first_cell_is_audio, row + " ", re.IGNORECASE)) for row in rows) > len(rows)


def _read_text(path: Path) -> str:
    try:
        if path.stat().st_size > LARGEST_BYTES:
            raise SedgenError(f"{path} is larger than {LARGEST_BYTES >> 20} MB, the limit for a label file")
        text = path.read_text("utf-8-sig")
    except OSError as error:
        raise SedgenError(f"{path} cannot be read: {error.strerror}") from None
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise SedgenError(f"{path} is not UTF-8 text; save it as CSV or text in UTF-8")
    return text


def _lines(text: str, delimiter: str) -> _Lines:
    """The numbered rows that hold something, without comments or empty cells at their ends."""
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    lines = []
    for row in reader:
        cells = [cell.strip() for cell in row]
        while cells and not cells[-1]:
            cells.pop()
        # Audacity puts a label's frequency range on a line of its own, after a backslash.
        if cells and cells[0] != "\\" and not re.match(r"#(\s|#|$)|```", cells[0]):
            lines.append((reader.line_num, cells))
    return lines


def _column_name(cell: str) -> str:
    return re.sub(r"[(\[].*|[\W_]", "", cell.casefold())


def _find_header(text: str) -> tuple[str, int, dict[str, int]] | None:
    """The delimiter, the line's number and the column of each field."""
    headers = []
    for number, line in enumerate(text.splitlines()[:_TITLE_LINES], 1):
        for delimiter in _DELIMITERS + " ":
            cells = next(csv.reader([line[:10000]], delimiter=delimiter, skipinitialspace=True), [])
            names = [_column_name(cell) for cell in cells]
            columns = {
                field: names.index(found[0])
                for field, aliases in _COLUMNS.items()
                if (found := [alias for alias in aliases.split() if alias in names])
            }
            if "slicefilename" in names:  # UrbanSound8K's times are those of the source recording
                columns = {field: at for field, at in columns.items() if field not in ("onset", "offset")}
            names_data = "file" in columns or ("onset" in columns and len(columns) > 1)
            is_sentence = delimiter == " " and len(columns) < len(names)
            if len(names) > 1 and names_data and not is_sentence:
                headers.append((delimiter, number, columns))
    return max(headers, key=lambda header: len(header[2]), default=None)


def _under_header(text: str, delimiter: str, header_number: int, columns: dict[str, int]) -> _Fields:
    lines = _lines(text, delimiter)
    titles = dict(lines).get(header_number, [])
    if "label" not in columns:
        raise ValueError(f"line {header_number} has no label column, such as label, class or event_label")
    if ("onset" in columns) != ("offset" in columns):
        raise ValueError(f"line {header_number} needs both an onset and an offset column, or neither")
    if unit := re.search(r"[(\[](ms|milli\w*|samples|frames|min\w*)[)\]]", " ".join(titles), re.IGNORECASE):
        raise ValueError(f"line {header_number} gives times in {unit[1]}; they must be in seconds")
    for number, cells in lines:
        if number <= header_number or cells == titles:
            continue
        if titles and len(cells) > len(titles):
            raise ValueError(
                f"line {number} has more cells than the header; quote text that holds {delimiter!r}"
            )
        fields = {field: cells[at] if at < len(cells) else "" for field, at in columns.items()}
        if "file" in columns and not fields["file"]:
            raise ValueError(f"line {number} names no file")
        yield number, fields


def _without_header(text: str) -> _Fields:
    def fit(lines: _Lines) -> tuple[int, int]:
        layouts = [_layout(cells) for _, cells in lines]
        return sum("onset" in layout for layout in layouts), sum("label" in layout for layout in layouts)

    choices = [_lines(text, delimiter) for delimiter in _DELIMITERS]
    spaced = [(n, line.split()) for n, line in enumerate(text.splitlines(), 1) if line.strip()]
    lines = max(choices, key=fit)
    if fit(spaced)[0] > fit(lines)[0] or not any(fit(lines)):
        lines = [(n, _join_label(cells)) for n, cells in spaced if cells[0][0] not in "#\\"]
    layouts = [_layout(cells) for _, cells in lines]
    timed = any("onset" in layout for layout in layouts)
    started = False
    for (number, cells), layout in zip(lines, layouts, strict=True):
        names_audio = bool(re.search(r"\.\w{2,4}$", cells[0])) and not _TIME.fullmatch(cells[0])
        has_cells = len(cells) > 1 and (not timed or any(map(_TIME.fullmatch, cells[:2])))
        if not (started := started or names_audio or has_cells or "onset" in layout):
            continue  # a title
        if timed and "onset" not in layout:
            if not names_audio or len(cells) > 2:
                raise ValueError(f"line {number} does not have an onset, an offset and a label")
            layout = {"file": cells[0]}  # no events, perhaps with a scene's name
        yield number, layout
    if lines and not started:
        raise ValueError("no line holds a file and its label, or an onset, an offset and a label")


def _join_label(cells: list[str]) -> list[str]:
    """In a list that is separated by spaces, all that follows the times is the label."""
    for at in range(min(3, len(cells) - 2)):
        if _TIME.fullmatch(cells[at]) and _TIME.fullmatch(cells[at + 1]):
            return [*cells[: at + 2], " ".join(cells[at + 2 :])]
    return [cells[0], " ".join(cells[1:])] if cells[1:] else cells


def _layout(cells: list[str]) -> dict[str, str]:
    """What the cells mean, by where the two times stand: after nothing, a file, or a file and a scene."""
    for at in range(min(3, len(cells) - 1)):
        if _TIME.fullmatch(cells[at]) and _TIME.fullmatch(cells[at + 1]):
            onset, offset, label, *rest = [*cells[at:], ""]
            file = cells[0] if at else ""
            if (
                at == 1 and rest and rest[0].startswith("/")
            ):  # AudioSet: a video, a segment, labels, their ids
                start, end = (f"{_seconds(time):.3f}" for time in (onset, offset))
                return {"file": f"{file}_{start}_{end}.wav", "onset": onset, "offset": offset, "label": label}
            return {"file": file, "onset": onset, "offset": offset, "label": label}
    if len(cells) > 2 and cells[2].endswith(";"):  # DCASE tagging: a file, a scene, tags, the source
        return dict(zip(("file", "scene", "label", "group"), cells, strict=False))
    if len(cells) > 2:
        return {"file": cells[0], "label": cells[1], "unnamed": cells[2]}
    return dict(zip(("file", "label"), cells, strict=False))


def _seconds(text: str) -> float:
    if not _TIME.fullmatch(text):
        raise ValueError(f"{text!r} is not a time in seconds" if text else "a time is missing")
    return float(sum(float(part) * 60**n for n, part in enumerate(text.replace(",", ".").split(":")[::-1])))


def _row(number: int, fields: dict[str, str]) -> Row:
    if "unnamed" in fields:
        raise ValueError(f"line {number} has columns without names; add a header such as file,label,fold")
    get = {field: "" if cell.casefold() in _NOTHING else cell for field, cell in fields.items()}.get
    label, onset, offset = get("label", ""), get("onset", ""), get("offset", "")
    span = None
    if onset or offset:
        try:
            span = _seconds(onset), _seconds(offset)
        except ValueError as error:
            raise ValueError(f"line {number}: {error}") from None
        if not 0 <= span[0] <= span[1] < 1e9:
            raise ValueError(f"line {number} has an event from {onset} to {offset}")
        if not label:
            raise ValueError(f"line {number} has an event without a label")
    elif not label and "label" in fields and "onset" not in fields:
        raise ValueError(f"line {number} has no label")
    return Row(
        file=fields.get("file", ""),
        labels=(label,) if label else (),
        span=span,
        fold=fold_key(get("fold", "")),
        group=get("group", "").casefold(),
        author=get("author", ""),
        licence=get("licence", ""),
    )


def fold_key(fold: str | int) -> str:
    """`Fold 04`, `4.0` and `4` are one fold."""
    text = unicodedata.normalize("NFKC", str(fold)).strip().casefold()
    number = re.sub(r"^fold[ _-]?", "", text)
    return f"{_seconds(number):g}" if _TIME.fullmatch(number) else text


def _span_is_in_name(row: Row) -> bool:
    """DCASE 2017's weak lists give the clip's place in its video, which the file's name repeats."""
    found = re.search(r"_(\d+\.\d+)_(\d+\.\d+)\.\w+$", row.file)
    return found is not None and row.span == (float(found[1]), float(found[2]))


def _split_labels(rows: list[Row]) -> list[Row]:
    """A clip may list several labels. `Air horn, truck horn` is one, unless its parts also stand alone."""

    def parts(row: Row) -> list[str]:
        return [p for label in row.labels for p in ([label] if row.span else re.split(r"[;|]|,(?! )", label))]

    alone = {label_key(part) for row in rows for part in parts(row)}

    def keys(row: Row) -> Iterator[str]:
        for part in filter(str.strip, parts(row)):
            pieces = [label_key(piece) for piece in part.split(",")]
            yield from pieces if not row.span and alone.issuperset(pieces) else [label_key(part)]

    return [replace(row, labels=tuple(keys(row))) for row in rows]
