"""What the owner of a network may choose, and the charter that follows from it."""

from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from kdpnode.errors import BadInput
from kdpnode.identity.charter import (
    DISTRICT_SHARE,
    Charter,
    Mechanism,
    ProviderSpec,
    check_successor,
)
from kdpnode.identity.layers import Layer, default_layer


class NetworkSettings(Struct, frozen=True, kw_only=True):
    """Whatever is left out keeps its present value, or its default in a new network."""

    mechanism: Mechanism | None = None
    k: int | None = None
    privacy_radius_m: float | None = None
    providers: tuple[ProviderSpec, ...] = ()  # If any are given, they replace the list.
    added_providers: tuple[ProviderSpec, ...] = ()  # Each goes last, or replaces its namesake.
    removed_providers: tuple[str, ...] = ()
    attributions: dict[str, str] = {}  # By provider name. An empty text removes one.
    contact: str | None = None  # An empty text removes it.
    layers: tuple[Layer, ...] = ()  # Each is added, or replaces the one with its key.
    removed_layers: tuple[Layer, ...] = ()


def first_charter(network: bytes, settings: NetworkSettings) -> Charter:
    mechanism = settings.mechanism or "cohort"
    return _apply(Charter(network=network, version=1, mechanism=mechanism), settings)


def next_charter(charter: Charter, settings: NetworkSettings) -> Charter:
    """Return the charter's next version, or the charter itself if nothing changes."""
    try:
        check_successor(
            charter, Charter(network=charter.network, version=1, **_scalars(charter, settings))
        )
    except BadInput as error:
        raise BadInput(f"{error}. For another, make a new network in a new folder.") from error
    changed = _apply(charter, settings)
    return charter if changed == charter else replace(changed, version=charter.version + 1)


def _apply(charter: Charter, settings: NetworkSettings) -> Charter:
    providers = _providers(charter, settings)
    names = {provider.name for provider in providers}
    if unknown := settings.attributions.keys() - names:
        raise BadInput(f"there is an attribution for {min(unknown)!r}, but no such provider")
    earlier = {provider.name: provider.attribution for provider in charter.providers}
    credited = tuple(
        replace(
            provider,
            attribution=settings.attributions.get(
                provider.name, provider.attribution or earlier.get(provider.name)
            )
            or None,
        )
        for provider in providers
    )
    standing, no_default_layer = _layers(charter, credited, settings)
    return replace(
        charter,
        providers=credited,
        contact=charter.contact if settings.contact is None else settings.contact or None,
        standing=standing,
        no_default_layer=no_default_layer,
        **_scalars(charter, settings),
    )


def _providers(charter: Charter, settings: NetworkSettings) -> list[ProviderSpec]:
    providers = list(settings.providers or charter.providers)
    for name in dict.fromkeys(settings.removed_providers):
        gone = charter.provider(name)
        providers = [spec for spec in providers if spec.name != gone.name]
    added = {spec.name: spec for spec in settings.added_providers}
    if len(added) < len(settings.added_providers):
        raise BadInput("two providers have the same name")
    providers = [added.pop(spec.name, spec) for spec in providers]
    return [*providers, *added.values()]


def _scalars(charter: Charter, settings: NetworkSettings) -> dict[str, Any]:
    chosen = {name: getattr(settings, name) for name in ("mechanism", "k", "privacy_radius_m")}
    values = {name: getattr(charter, name) if new is None else new for name, new in chosen.items()}
    # A new radius draws new anchors anyway, so it is the one moment at which the share can change.
    same_grid = values["privacy_radius_m"] == charter.privacy_radius_m
    return values | {"district_share": charter.district_share if same_grid else DISTRICT_SHARE}


def _layers(
    charter: Charter, providers: tuple[ProviderSpec, ...], settings: NetworkSettings
) -> tuple[tuple[Layer, ...], frozenset[str]]:
    """Return `standing` and `no_default_layer`. A provider's layers go when it goes."""
    before = {spec.name: spec.kind == "point" for spec in charter.providers}
    # Layers of places mean nothing to a point service of the same name, nor the other way round.
    kept = {spec.name for spec in providers if before.get(spec.name) == (spec.kind == "point")}
    standing = {layer.key: layer for layer in charter.standing if layer.provider in kept}
    no_default = set(charter.no_default_layer & kept)
    for layer in settings.layers:
        standing[layer.key] = layer
        if not layer.selection:
            no_default.discard(layer.provider)
    for layer in settings.removed_layers:
        standing.pop(layer.key, None)
        if not layer.selection:
            no_default.add(layer.provider)
    defaults = {default_layer(spec) for spec in providers}
    changed = tuple(layer for layer in standing.values() if layer not in defaults)
    return changed, frozenset(no_default)
