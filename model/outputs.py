"""Writing results: whole or not at all, and never over a file that sedgen did not write.

A folder lists what sedgen put there in a manifest, so it can be moved and rebuilt elsewhere. A lone
file has no room for one, so its hash is noted in the user's cache.
"""

import hashlib
import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from platformdirs import user_cache_path

from .errors import SedgenError

MANIFEST = ".sedgen-files.json"


def cache_folder(name: str) -> Path:
    """A folder for things that can be made again. `SEDGEN_CACHE` moves it."""
    folder = Path(os.environ.get("SEDGEN_CACHE") or user_cache_path("sedgen")).absolute() / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def new_file(path: Path) -> Iterator[Path]:
    """Yield a scratch path with the same name, which becomes `path` if the block succeeds."""
    path = path.resolve()
    note = cache_folder("written") / hashlib.sha256(os.fsencode(path)).hexdigest()

    def check() -> None:
        # An empty file holds nothing to lose, and is what `mktemp` hands out.
        if not (path.is_file() and path.stat().st_size == 0):
            _check_replaceable(path, note.read_text() if note.exists() else None)

    check()
    with _scratch(path.parent) as scratch:
        yield scratch / path.name
        check()
        note.write_text(file_hash(scratch / path.name))
        (scratch / path.name).replace(path)


@contextmanager
def new_folder(path: Path, kind: str, *, last: str | None = None) -> Iterator[Path]:
    """Yield a scratch folder whose files replace all that sedgen wrote in `path` before.

    The user's own files stay. A folder that holds another `kind` of result is refused. The file
    named `last`, by which readers know the result, is removed first and put in place last.
    """
    old_kind, written = _read_manifest(path)
    if old_kind not in (None, kind):
        raise SedgenError(f"{path} holds a {old_kind}, not a {kind}; choose another folder")
    with _scratch(path) as scratch:
        yield scratch
        _publish(scratch, path, kind, written, drop_old=True, last=last)


@contextmanager
def add_to_folder(path: Path) -> Iterator[Path]:
    """Yield a scratch folder whose files join the result in `path`, and go when it is rebuilt."""
    with _scratch(path) as scratch:
        yield scratch
        kind, written = _read_manifest(path)
        _publish(scratch, path, kind, written, drop_old=False, last=None)


@contextmanager
def _scratch(parent: Path) -> Iterator[Path]:
    if parent.exists() and not parent.is_dir():
        raise SedgenError(f"{parent} is a file, where a folder is needed")
    existed = parent.exists()
    parent.mkdir(parents=True, exist_ok=True)
    try:
        with tempfile.TemporaryDirectory(prefix=".sedgen-", dir=parent) as scratch:
            yield Path(scratch).absolute()
    except BaseException:
        if not existed:
            with suppress(OSError):
                parent.rmdir()
        raise


def _check_replaceable(path: Path, known_hash: str | None) -> None:
    if not os.path.lexists(path) or (path.is_file() and file_hash(path) == known_hash):
        return
    reason = "has changed since sedgen wrote it" if known_hash else "exists, and sedgen did not write it"
    raise SedgenError(f"{path} {reason}; move it away or choose another output")


def _read_manifest(folder: Path) -> tuple[str | None, dict[str, str]]:
    path = folder / MANIFEST
    if not path.is_file():
        return None, {}
    try:
        manifest = json.loads(path.read_bytes())
        inside = folder.resolve()
        files = manifest["files"].items()
        return manifest["kind"], {n: h for n, h in files if (folder / n).resolve().is_relative_to(inside)}
    except (ValueError, KeyError, TypeError, AttributeError):
        raise SedgenError(f"{path} is damaged; choose another folder, or empty this one") from None


def _publish(
    scratch: Path, folder: Path, kind: str | None, written: dict[str, str], drop_old: bool, last: str | None
) -> None:
    fresh = {p.relative_to(scratch).as_posix(): file_hash(p) for p in scratch.rglob("*") if p.is_file()}
    for name, digest in fresh.items():
        target = folder / name
        if not (target.is_file() and file_hash(target) == digest):
            _check_replaceable(target, written.get(name))
    if drop_old:
        for name in sorted(written, key=lambda name: name != last):
            target = folder / name
            if target.is_file() and file_hash(target) == written[name]:
                target.unlink()
        written = {}
    (scratch / MANIFEST).write_text(json.dumps({"kind": kind, "files": written | fresh}, indent=1))
    for name in [MANIFEST, *sorted(fresh.keys() - {MANIFEST}, key=lambda name: name == last)]:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (scratch / name).replace(folder / name)
