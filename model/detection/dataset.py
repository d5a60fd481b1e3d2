"""Labelled recordings, found from whatever a user points at."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath

from ..audio.files import files_under, is_audio
from ..errors import SedgenError
from .annotations import Row, fold_key, lists_clips, read_annotations
from .events import Event, label_key

_TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".ann")
_TABLE_FOLDERS = ("meta", "metadata")
_SPLIT_FOLDERS = frozenset({"train", "training", "val", "valid", "validation", "test", "testing"})


@dataclass(frozen=True)
class Recording:
    """`tags` are the labels heard anywhere in it. `events` is None where their times are not known.

    Recordings of one `group`, such as a speaker or a source recording, are never split up.
    """

    path: Path
    tags: frozenset[str]
    events: tuple[Event, ...] | None = None
    fold: str = ""
    group: str = ""
    author: str = ""
    licence: str = ""

    def check_length(self, seconds: float) -> None:
        """Catches times in another unit, and labels that belong to other audio."""
        for event in self.events or ():
            if event.onset > seconds + 1:
                raise SedgenError(f"{self.path} lasts {seconds:.1f} s, but has an event at {event.onset:g} s")


def read_data(paths: Iterable[str | Path], folds: Iterable[str | int] = ()) -> list[Recording]:
    """The recordings of tables, of folders, or of audio files with label tracks; only `folds`, if given."""
    found: dict[Path, Recording] = {}
    for path in map(Path, paths):
        if not path.exists():
            raise SedgenError(f"{path} does not exist")
        recordings = _folder(path) if path.is_dir() else _file(path)
        if not recordings:
            raise SedgenError(f"{path} holds no labelled audio")
        for recording in recordings:
            first = found.setdefault(recording.path.resolve(), recording)
            if first.events is None and recording.events is not None:
                found[recording.path.resolve()] = recording
            elif first.tags != recording.tags and (first.events is None) == (recording.events is None):
                raise SedgenError(f"{recording.path} is listed twice, with different labels")
    wanted = set(map(fold_key, folds))
    present = {recording.fold for recording in found.values()}
    if absent := wanted - present:
        known = f"its folds are {listed(sorted(present - {''}))}" if any(present) else "it has no folds"
        raise SedgenError(f"the data has no fold {listed(sorted(absent))}; {known}")
    return [recording for recording in found.values() if not wanted or recording.fold in wanted]


def listed(names: Sequence[object], most: int = 20, separator: str = ", ") -> str:
    rest = f"{separator}and {len(names) - most} more" if len(names) > most else ""
    return separator.join(map(str, names[:most])) + rest


def _file(path: Path) -> list[Recording]:
    if is_audio(path):
        return _with_tracks([path], _tracks(path.parent.iterdir()))
    rows = read_annotations(path)
    if any(row.file for row in rows):
        return _table(path, rows)
    beside = [file for file in sorted(path.parent.iterdir()) if is_audio(file)]
    if not (audio := [file for file in beside if _track_of(file, _tracks([path]))]):
        raise SedgenError(f"{path} names no files, and no audio file with the same name lies beside it")
    return [_recording(audio[0], rows)]


def _folder(folder: Path) -> list[Recording]:
    files = files_under(folder)
    audio = [file for file in files if is_audio(file)]
    tracks = _tracks(files)
    tracked = {track for file in audio if (track := _track_of(file, tracks))}
    tables = [file for file in files if file.suffix.lower() in _TABLE_SUFFIXES and file not in tracked]
    tables = [table for table in tables if lists_clips(table)]
    here = [table for table in tables if _root(table) == folder]
    if len(here) > 1:
        raise SedgenError(f"{folder} has several label files: {listed(here)}; name those that you mean")
    if here:
        return _table(here[0], read_annotations(here[0]))
    if tables:
        sets = sorted({folder / file.relative_to(folder).parts[0] for file in [*audio, *tables]})
        return [recording for part in sets for recording in (_folder if part.is_dir() else _file)(part)]
    if tracked:
        return _with_tracks(audio, tracks)
    if loose := [file.name for file in audio if file.parent == folder]:
        raise SedgenError(
            f"{folder} has audio without labels: {listed(loose, 5)}; "
            "put it in a folder for each class, or add a table or label tracks"
        )
    return [_in_class_folder(file, file.relative_to(folder).parts[:-1]) for file in audio]


def _in_class_folder(file: Path, folders: tuple[str, ...]) -> Recording:
    """[SPLIT/]CLASS/[GROUP/]FILE"""
    split = folders[0].casefold() if folders[0].casefold() in _SPLIT_FOLDERS and folders[1:] else ""
    label, *group = folders[bool(split) :]
    return Recording(file, frozenset({label_key(label)}), fold=split, group="/".join(group).casefold())


def _key(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _tracks(files: Iterable[Path]) -> dict[str, Path]:
    return {_key(str(file.with_suffix(""))): file for file in files if file.suffix.lower() in _TABLE_SUFFIXES}


def _track_of(audio: Path, tracks: dict[str, Path]) -> Path | None:
    stem = audio.with_suffix("")
    names = (str(stem), str(audio), f"{stem}.audacity", f"{stem}_labels", f"{stem}.labels")
    return next((tracks[_key(name)] for name in names if _key(name) in tracks), None)


def _with_tracks(audio: list[Path], tracks: dict[str, Path]) -> list[Recording]:
    found = {file: track for file in audio if (track := _track_of(file, tracks))}
    if bare := [file for file in audio if file not in found]:
        raise SedgenError(
            f"no label track for {listed(bare)}; an empty NAME.txt says that NAME has no events"
        )
    recordings = []
    for file, track in found.items():
        rows = read_annotations(track)
        if any(row.labels and not row.span for row in rows):
            raise SedgenError(
                f"{track} is not a label track: it needs an onset, an offset and a label a line"
            )
        recordings.append(_recording(file, rows))
    return recordings


def _root(table: Path) -> Path:
    return table.parent.parent if table.parent.name.lower() in _TABLE_FOLDERS else table.parent


def _table(table: Path, rows: list[Row]) -> list[Recording]:
    finder = _AudioFinder(_root(table))
    paths = {name: finder.find(name, table) for name in dict.fromkeys(row.file for row in rows)}
    if missing := [name for name, path in paths.items() if path is None]:
        raise SedgenError(f"{table} lists audio that is not under {_root(table)}: {listed(missing)}")
    by_path = defaultdict(list)
    for row in rows:
        by_path[paths[row.file]].append(row)
    return [_recording(path, its_rows) for path, its_rows in by_path.items() if path]


def _recording(path: Path, rows: list[Row]) -> Recording:
    tags = frozenset(label for row in rows for label in row.labels)
    events = {Event(*row.span, row.labels[0]) for row in rows if row.span}
    timed = all(row.span or not row.labels for row in rows)
    first = rows[0] if rows else Row()
    if len({row.fold for row in rows} - {""}) > 1:
        raise SedgenError(f"{path} is listed in more than one fold")
    return Recording(
        path,
        tags,
        tuple(sorted(events)) if timed else None,
        first.fold,
        first.group,
        first.author,
        first.licence,
    )


class _AudioFinder:
    """Finds a listed name in any subfolder, in any letter case, with or without its suffix."""

    def __init__(self, root: Path) -> None:
        self._root = root

    @cached_property
    def _by_name(self) -> dict[str, list[Path]]:
        by_name = defaultdict(list)
        for file in filter(is_audio, files_under(self._root)):
            for name in (file.name, file.stem):
                by_name[_key(name)].append(file)
        return by_name

    def find(self, name: str, table: Path) -> Path | None:
        given = PurePosixPath(name.replace("\\", "/"))
        for folder in (table.parent, self._root):
            if len(name) < 1000 and (folder / given).is_file():
                return folder / given
        # DCASE 2017's download script puts a Y before each name.
        found = self._by_name.get(_key(given.name)) or self._by_name.get(_key(f"Y{given.name}"), [])
        if len(found) > 1:
            found = [file for file in found if _key(file.parent.name) == _key(given.parent.name)] or found
        if len(found) > 1:
            raise SedgenError(f"{table} lists {name}, which could be {listed(found, separator=' or ')}")
        return found[0] if found else None
