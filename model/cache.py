"""Naming and bounding what is kept in the cache."""

import hashlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

CACHE_BYTES = 500_000_000


def digest(parts: Iterable[str | bytes]) -> str:
    total = hashlib.sha256()
    for part in parts:
        total.update(
            hashlib.sha256(part.encode(errors="replace") if isinstance(part, str) else part).digest()
        )
    return total.hexdigest()[:32]


def trim_cache(folder: Path, pattern: str, limit: int = CACHE_BYTES) -> None:
    """Drop the files that were touched longest ago, until the rest are within `limit` bytes."""
    with suppress(FileNotFoundError):  # another process is trimming too
        total = 0
        for path in sorted(folder.glob(pattern), key=lambda path: -path.stat().st_mtime):
            total += path.stat().st_size
            if total > limit:
                path.unlink()
