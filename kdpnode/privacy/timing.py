"""How long a query waits, and under `paper` how long a head keeps tiles."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True, kw_only=True)
class QueryTiming:
    query_s: float = 25.0  # A query's deadline, if it must wait for tiles or for repairs.
    search_s: float = 20.0  # How long a head waits for a provider, so that the error can name it.
    # A shorter life gives fresher answers, and more requests to the provider.
    tile_life_s: float = 3600.0
