import pytest

from kdpnode.tiles import cut


@pytest.fixture
def small_tiles(monkeypatch):
    monkeypatch.setattr(cut, "MAX_PLACES", 12)
