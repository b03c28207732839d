"""Rebuild a network folder's charter from what a running node holds."""

from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from kdpnode.errors import BadInput
from kdpnode.identity.charter import Charter, open_charter
from kdpnode.identity.network import Network
from kdpnode.identity.network_files import CHARTER_FILE, load_authority, load_devices, save_devices
from kdpnode.identity.revocations import KnownCharters
from kdpnode.storage.private import locked, read_file, write_private


def recover_network(folder: Path, from_node: bytes) -> tuple[Charter | None, Network]:
    """Return the charter that the folder had, if any, and the network as it is now.

    The folder needs only its key. The node's settings win, but revocations that only the folder
    has are kept, and so is a larger privacy radius.
    """
    authority = load_authority(folder)
    known = KnownCharters.open(from_node, authority.certificate)
    with locked(folder):
        before = None
        with suppress(BadInput):  # A damaged charter is what this repairs.
            before = open_charter(read_file(folder / CHARTER_FILE) or b"", authority.certificate)
        seen = [each.charter for each in known.charters] + ([before] if before else [])
        widest = max(seen, key=lambda each: each.privacy_radius_m)
        charter = replace(
            known.latest,
            privacy_radius_m=widest.privacy_radius_m,
            district_share=widest.district_share,
            revoked=frozenset().union(*(each.revoked for each in seen)),
        )
        signed = known.in_force.signed
        # Any other charter of this or a later version may be in an invite, and must lose.
        rivals = [each for each in seen if each.version >= charter.version and each != charter]
        if rivals:
            charter = replace(charter, version=max(each.version for each in rivals) + 1)
            signed = authority.sign_charter(charter)
        if load_devices(folder) is None:
            save_devices(folder, [])
        write_private(folder / CHARTER_FILE, signed)
        return before, Network(folder)
