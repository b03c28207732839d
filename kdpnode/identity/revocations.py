"""Merge signed charters, so that no revocation is ever undone.

An owner who restores a backup signs charters that lack later revocations. So a node keeps, beside
the charter in force, each signed charter that proves a revocation which that one lacks. Merging
gives the same result in any order, so linked nodes come to agree.
"""

from collections.abc import Iterable
from hashlib import sha256
from typing import NamedTuple, Self

from msgspec.structs import replace

from kdpnode.errors import BadInput
from kdpnode.identity.charter import MAX_SIGNED_BYTES, Charter, check_successor, open_charter

DIGEST_BYTES = 16


class SignedCharter(NamedTuple):
    charter: Charter
    signed: bytes  # One line, with its line feed.


class KnownCharters:
    """The charter in force, and those that prove further revocations. It never changes."""

    def __init__(self, charters: Iterable[SignedCharter]) -> None:
        first, *others = sorted(charters, key=_rank, reverse=True)
        self.charters = [first]
        revoked = first.charter.revoked
        for other in sorted(others, key=lambda each: -len(each.charter.revoked)):
            if not other.charter.revoked <= revoked:
                self.charters.append(other)
                revoked |= other.charter.revoked
        self.in_force = first
        self.latest = replace(first.charter, revoked=revoked)  # With every known revocation.
        self.digest = sha256(first.signed + b"".join(sorted(revoked))).digest()[:DIGEST_BYTES]

    @classmethod
    def open(cls, signed: bytes, authority: bytes) -> Self:
        """Read one signed charter, or several with one on each line."""
        lines = dict.fromkeys(line.strip() + b"\n" for line in signed.splitlines() if line.strip())
        if not lines:
            raise BadInput("this is not a charter (it is empty)")
        return cls(SignedCharter(open_charter(line, authority), line) for line in lines)

    @classmethod
    def open_one(cls, signed: bytes, authority: bytes) -> Self:
        """Read a charter from a peer, who must not make this node check many signatures at once."""
        if len(signed) > MAX_SIGNED_BYTES or len(signed.strip().splitlines()) > 1:
            raise BadInput(f"a charter is one line of at most {MAX_SIGNED_BYTES // 1024} KiB")
        return cls.open(signed, authority)

    @property
    def signed(self) -> bytes:
        return b"".join(each.signed for each in self.charters)

    def merged(self, other: "KnownCharters") -> "KnownCharters":
        check_successor(*sorted([self.latest, other.latest], key=lambda c: c.privacy_radius_m))
        return KnownCharters([*self.charters, *other.charters])


def _rank(each: SignedCharter) -> tuple[float, int, int, int, bytes]:
    """The radius comes before the version, since it may never fall. The rest breaks ties."""
    charter = each.charter
    return charter.privacy_radius_m, charter.version, len(charter.revoked), charter.k, each.signed
