"""The kinds of layer that a format's reader takes."""

from collections.abc import Callable
from typing import TypeVar

Reader = TypeVar("Reader")


class Registry(dict[str, Reader]):
    def reads(self, *kinds: str) -> Callable[[Reader], Reader]:
        def register(reader: Reader) -> Reader:
            self.update(dict.fromkeys(kinds, reader))
            return reader

        return register
