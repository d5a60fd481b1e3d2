"""Users' .npy files."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .errors import SedgenError


def load_array(path: Path) -> NDArray[Any]:
    """Mapped, so that a header which promises more than the file holds allocates nothing."""
    try:
        return np.asarray(np.lib.format.open_memmap(path, mode="r"))
    except (ValueError, EOFError) as error:
        raise SedgenError(
            f"{path} is not a whole .npy file of numbers, as numpy.save writes: {error}"
        ) from None


def save_array(values: NDArray[Any], path: Path) -> None:
    """Write to a scratch path from `outputs`, under exactly that name."""
    with path.open("wb") as file:
        np.save(file, values)
