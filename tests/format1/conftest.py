import shutil
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    """Work in a copy of the stored files, with the modes that Git does not keep."""
    folder = shutil.copytree(Path(__file__).with_name("stored"), tmp_path / "old")
    for path in folder.rglob("*"):
        path.chmod(0o700 if path.is_dir() else 0o600)
    monkeypatch.chdir(folder)
    return folder
