import os
import shutil

import pytest


@pytest.fixture(scope="session")
def ghdl():
    """Without GHDL the test is skipped, except in CI, where it fails."""
    stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
    return shutil.which("ghdl") or stop("ghdl is not on PATH")
