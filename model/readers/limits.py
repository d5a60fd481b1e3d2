"""How much a model file may ask for. The largest supported FPGA holds about 50 MB of weights."""

from ..errors import SedgenError

MAX_BYTES = 512 * 2**20
MAX_CONFIG_BYTES = 32 * 2**20


def check_size(what: str, size: int, limit: int = MAX_BYTES) -> None:
    if size > limit:
        raise SedgenError(f"{what} takes {size / 2**20:,.0f} MiB, and the limit is {limit // 2**20} MiB")
