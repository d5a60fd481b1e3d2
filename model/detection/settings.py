"""TOML files as checked dataclasses."""

import tomllib
from pathlib import Path
from typing import Any, TypeVar

from ..errors import SedgenError

T = TypeVar("T")


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise SedgenError(f"{path} cannot be read: {error.strerror}") from None
    except ValueError as error:
        raise SedgenError(f"{path} is not valid TOML: {error}") from None


def from_table(kind: type[T], table: dict[str, Any], path: Path) -> T:
    """Build a dataclass, naming each key that is unknown, missing or of the wrong type."""
    import pydantic

    try:
        return pydantic.TypeAdapter(kind).validate_python(table, extra="forbid")
    except pydantic.ValidationError as error:
        plain = {"unexpected_keyword_argument": "no such setting", "missing": "missing"}
        problems = [
            f"{'.'.join(map(str, problem['loc']))}: {plain.get(problem['type'], problem['msg'])}"
            for problem in error.errors()
        ]
        raise SedgenError(f"{path}: {'; '.join(problems)}") from None
    except SedgenError as error:
        raise SedgenError(f"{path}: {error}") from None
