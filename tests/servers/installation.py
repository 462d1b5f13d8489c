"""Where `scripts/install_servers.sh` put things."""

import os
import shutil
from importlib.util import find_spec
from pathlib import Path
from typing import NoReturn

import pytest

ROOT = Path(os.environ.get("HEADRACE_TEST_SERVERS") or Path(__file__).parents[2] / ".servers").absolute()


class NotInstalledError(Exception):
    pass


def skip_outside_ci(reason: str) -> NoReturn:
    """Skip a test for want of something that it needs. CI must have everything, so there the test fails."""
    if os.environ.get("CI"):
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


def program(name: str) -> Path:
    return _existing(ROOT / "bin" / name)


def module(name: str) -> str:
    """Check for a library that only a server's own process imports."""
    if not find_spec(name):
        raise NotInstalledError(f"No module named {name!r}")
    return name


def copy_data(name: str, to: Path) -> Path:
    """Copy a data folder that was initialised at install time."""
    _existing(ROOT / "installed" / f"{name}-data")
    return shutil.copytree(ROOT / "data" / name, to)


def _existing(path: Path) -> Path:
    if not path.exists():
        raise NotInstalledError(f"{path} is missing")
    return path
