"""What tests in several folders share."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
SHARED = ROOT.parent / "shared"


def shared(name):
    """A path in ../shared. Without it the test is skipped, except in CI, where it fails."""
    path = SHARED / name
    if not path.exists():
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop(f"../shared/{name} is absent")
    return path
