"""What `--set` can change, and the grid of settings that a sweep runs."""

from collections.abc import Collection, Mapping, Sequence
from itertools import product
from math import isfinite
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import asdict, replace

from kdpnode.errors import BadInput
from kdpnode.identity.certificates import ID_BYTES
from kdpnode.identity.charter import DEFAULT_RADIUS_M, Charter, Mechanism
from kdpnode.privacy.anchor import margin_m
from kdpnode.schema import MAX_WITHIN_M
from kdpnode.wire.limits import RADIUS_SCALE_M

MAX_SWEEP = 256

_CHARTER = ("k", "privacy_radius_m", "alpha", "slots", "reach_m")
_ALIASES = {"r": "privacy_radius_m", "α": "alpha"}
_DEFAULT = Charter(network=bytes(ID_BYTES), version=1)


class Settings(Struct, frozen=True, kw_only=True):
    k: int = _DEFAULT.k
    privacy_radius_m: float = 0.0  # 0 stands for each mechanism's default.
    alpha: int = _DEFAULT.alpha
    slots: int = _DEFAULT.slots
    reach_m: float = _DEFAULT.reach_m
    # Users who ask every hour, and whom the attacker tries to name. At most half of all users.
    askers: Annotated[int, Meta(ge=1)] = 50
    # Users in each hour, for each system, who move and ask at once. They give MT and the cost.
    timed: Annotated[int, Meta(ge=1)] = 4
    within_m: Annotated[float, Meta(gt=0, le=MAX_WITHIN_M)] = 1000.0
    # A frame takes `link_ms` and up to `jitter_ms` more. The provider takes `provider_ms`.
    link_ms: Annotated[float, Meta(ge=0, le=100)] = 5.0
    jitter_ms: Annotated[float, Meta(ge=0, le=100)] = 20.0
    provider_ms: Annotated[float, Meta(ge=1, le=2000)] = 50.0
    parameters: dict[str, float] = {}  # The systems' own.

    def __post_init__(self) -> None:
        replace(_DEFAULT, **self.charter())  # A charter checks its own.

    def charter(self) -> dict[str, Any]:
        chosen = {name: getattr(self, name) for name in _CHARTER}
        if not self.privacy_radius_m:
            del chosen["privacy_radius_m"]
        return chosen

    def resolved(self, rings: Mechanism, defaults: Mapping[str, float]) -> "Settings":
        """Return these as one system has them: with its radius, and its own parameters alone."""
        return replace(
            self,
            privacy_radius_m=self.privacy_radius_m or DEFAULT_RADIUS_M[rings],
            parameters={name: self.parameters.get(name, float(v)) for name, v in defaults.items()},
        )

    def values(self) -> dict[str, float]:
        return {k: v for k, v in asdict(self).items() if k != "parameters"} | self.parameters

    def least_probe_m(self) -> float:
        """Return the radius of a probe whose stand-in is right on its noise point."""
        asked_m = next(step for step in RADIUS_SCALE_M if step >= self.within_m)
        return asked_m + margin_m(self.privacy_radius_m)


NAMES = tuple(Settings().values())


def grid(assignments: Sequence[str], parameters: Collection[str] = ()) -> list[Settings]:
    """Turn `NAME=V1,V2` into one `Settings` for each combination of values."""
    known = {name.lower(): name for name in (*NAMES, *parameters)}
    values: dict[str, list[str]] = {}
    combinations = 1
    for assignment in assignments:
        given, _, listed = assignment.partition("=")
        given = given.strip().lower()
        if (name := known.get(_ALIASES.get(given, given))) is None:
            raise BadInput(f"there is no setting {given!r}. There are: {', '.join(known.values())}")
        if name in values:
            raise BadInput(f"{name} is set twice; list its values once, as {name}=V1,V2")
        values[name] = [value.strip() for value in listed.split(",")]
        combinations *= len(values[name])
    if combinations > MAX_SWEEP:
        raise BadInput(f"a sweep may have at most {MAX_SWEEP} combinations")
    sweep = [_settings(dict(zip(values, row, strict=True))) for row in product(*values.values())]
    return [each for index, each in enumerate(sweep) if each not in sweep[:index]]


def _settings(row: dict[str, str]) -> Settings:
    own = {name: _number(name, text) for name, text in row.items() if name not in NAMES}
    try:
        return msgspec.convert(row | {"parameters": own}, Settings, strict=False)
    except msgspec.ValidationError as error:
        cause, _, path = str(error).partition(" - at ")
        name = path.strip("`").partition(".")[2]
        raise BadInput(f"bad value for {name}: {cause}" if name else cause) from None


def _number(name: str, text: str) -> float:
    try:
        if isfinite(number := float(text)):
            return number
    except ValueError:
        pass
    raise BadInput(f"bad value for {name}: it must be a number")


def varied(sweep: Sequence[Settings]) -> list[str]:
    """Return the names of the settings that differ."""
    return [name for name in sweep[0].values() if len({s.values()[name] for s in sweep}) > 1]
