"""What the owner of a network may choose, and the charter that follows from it."""

from msgspec import Struct
from msgspec.structs import replace

from kdpnode.errors import BadInput
from kdpnode.identity.charter import Charter, Mechanism, ProviderSpec
from kdpnode.wire.queries import Question


class NetworkSettings(Struct, frozen=True, kw_only=True):
    """Whatever is left out keeps its present value, or its default in a new network."""

    mechanism: Mechanism | None = None
    k: int | None = None
    privacy_radius_m: float | None = None
    providers: tuple[ProviderSpec, ...] = ()  # If any are given, they replace the list.
    attributions: dict[str, str] = {}  # By provider name. An empty text removes one.
    standing: tuple[Question, ...] | None = None  # Those of a provider that goes, go with it.


def first_charter(network: bytes, settings: NetworkSettings) -> Charter:
    return _apply(Charter(network=network, version=1), settings)


def next_charter(charter: Charter, settings: NetworkSettings) -> Charter:
    """Return the charter's next version, or the charter itself if nothing changes."""
    changed = _apply(charter, settings)
    # Either change would show peers a second view of where every device is.
    if changed.mechanism != charter.mechanism:
        raise _fixed("mechanism", charter.mechanism)
    if changed.privacy_radius_m != charter.privacy_radius_m:
        raise _fixed("privacy radius", f"{charter.privacy_radius_m:g} m")
    return charter if changed == charter else replace(changed, version=charter.version + 1)


def _apply(charter: Charter, settings: NetworkSettings) -> Charter:
    providers = settings.providers or charter.providers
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
    chosen = {name: getattr(settings, name) for name in ("mechanism", "k", "privacy_radius_m")}
    given = {name: value for name, value in chosen.items() if value is not None}
    listed = charter.standing if settings.standing is None else settings.standing
    standing = tuple(question for question in dict.fromkeys(listed) if question.provider in names)
    return replace(charter, providers=credited, standing=standing, **given)


def _fixed(setting: str, value: str) -> BadInput:
    return BadInput(
        f"a network's {setting} cannot change, and this one's is {value}. "
        "For another, make a new network in a new folder."
    )
