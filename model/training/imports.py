"""Loads the libraries that only training needs."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..errors import SedgenError

_STANDARD_ERROR = 2


def import_training_libraries() -> None:
    os.environ["KERAS_BACKEND"] = "tensorflow"
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    # oneDNN is over twice as fast on small convolutions, and is off by default on some processors.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    try:
        with _silenced():
            import keras  # noqa: F401
            import pyroomacoustics  # noqa: F401
            import qkeras  # noqa: F401
    except ImportError as error:
        raise SedgenError(f"training needs {error.name}: pip install 'sedgen[train]'") from None


@contextmanager
def _silenced() -> Iterator[None]:
    """TensorFlow's C++ talks of oneDNN and missing GPUs before it has read its log level."""
    with os.fdopen(os.dup(_STANDARD_ERROR), "wb") as kept, Path(os.devnull).open("wb") as nowhere:
        os.dup2(nowhere.fileno(), _STANDARD_ERROR)
        try:
            yield
        finally:
            os.dup2(kept.fileno(), _STANDARD_ERROR)
