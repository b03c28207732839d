"""Join the findings of one seed's simulations, and pool those of several seeds."""

from collections.abc import Sequence
from statistics import fmean, mode
from typing import Any

from msgspec import Struct

from kdpnode.lab.estimates import Estimate, across_seeds
from kdpnode.lab.results import Findings
from kdpnode.lab.settings import Settings


def joined(parts: Sequence[Findings]) -> Findings:
    whole = Findings()
    for part in parts:
        for name in Findings.__struct_fields__:
            if value := getattr(part, name):
                earlier = getattr(whole, name)
                setattr(whole, name, earlier + value if earlier else value)
    return whole


def pooled(runs: Sequence[Any]) -> Any:
    """Merge values of one shape, as `results.py` describes. What any run lacks is left out."""
    first = runs[0]
    if len(runs) == 1 or isinstance(first, Settings):
        return first
    if any(run is None for run in runs):
        return None
    if isinstance(first, Estimate):
        return across_seeds(runs)
    if isinstance(first, Struct):
        names = first.__struct_fields__
        return type(first)(**{name: pooled([getattr(run, name) for run in runs]) for name in names})
    if isinstance(first, list):
        return [pooled(items) for items in zip(*runs, strict=True)]
    if isinstance(first, dict):
        shared = [key for key in first if all(key in run for run in runs)]
        return {key: pooled([run[key] for run in runs]) for key in shared}
    if isinstance(first, str):
        return mode([text for text in runs if text] or [""])
    return sum(runs) if isinstance(first, int) else round(fmean(runs), 5)
