"""Model files to the integer graph. A file's content, not its name, says which reader it needs."""

from .files import read_model, read_source

__all__ = ["read_model", "read_source"]
