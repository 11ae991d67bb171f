"""Copies of opsql outside the checkout, with no extras."""

import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
UV = ROOT / ".tools" / "bin" / "uv"


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def install(package, folder):
    """Gives the folder of its commands."""
    run(UV, "venv", "--python", sys.executable, "venv", cwd=folder)
    run(UV, "pip", "install", "--python", "venv", package, cwd=folder)
    return folder / "venv" / "bin"


# Both are made from what is committed, so a file that git lacks is noticed.
@pytest.fixture(scope="session")
def from_wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run("git", "clone", "--quiet", ROOT, "checkout", cwd=folder)
    run(UV, "build", "--wheel", "--python", sys.executable, "-o", ".", "checkout", cwd=folder)
    return install(next(folder.glob("*.whl")), folder)


@pytest.fixture(scope="session")
def from_git(tmp_path_factory):
    return install(f"git+{ROOT.as_uri()}", tmp_path_factory.mktemp("git"))
