"""The vectors hold for the node and, where there is one, for a second route to them."""

import json
from base64 import b64decode
from hashlib import sha256
from pathlib import Path
from types import SimpleNamespace

import msgpack
import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from msgspec.structs import astuple

from kdpnode.geometry.sphere import Point
from kdpnode.identity.certificates import (
    device_certificate,
    network_certificate,
    parse_certificate,
    read_credential,
)
from kdpnode.identity.charter import open_charter
from kdpnode.identity.revocations import KnownCharters
from kdpnode.overlay.keys import roundest
from kdpnode.privacy.anchor import Anchors, margin_m
from kdpnode.privacy.search import probe_for, squares_for
from kdpnode.privacy.utpp import coarse_key, place_key, seated
from kdpnode.wire.codec import ProtocolError, decode_frame, encode_frame
from kdpnode.wire.links import Contact
from kdpnode.wire.queries import NoisePoint
from kdpnode.wire.rings import Member, View
from tests.protocol import reference
from tests.support.messages import MESSAGES

FOLDER = Path(__file__).parents[2] / "protocol" / "vectors"
unhex = bytes.fromhex


def vectors(name, part):
    return json.loads((FOLDER / f"{name}.json").read_bytes())[part]


def each(name, part):
    return pytest.mark.parametrize("vector", [SimpleNamespace(**v) for v in vectors(name, part)])


def test_every_message_has_a_frame():
    assert {vector["value"][1] for vector in vectors("frames", "valid")} == set(MESSAGES)


@each("frames", "valid")
def test_frames(vector):
    frame, body = unhex(vector.frame), msgpack.packb(reference.with_bytes(vector.value))
    assert frame == len(body).to_bytes(4) + body
    assert encode_frame(*decode_frame(body)) == frame


@each("frames", "equivalent")
def test_frames_that_mean_the_same(vector):
    assert encode_frame(*decode_frame(unhex(vector.frame)[4:])) == unhex(vector.same_as)


@each("frames", "invalid")
def test_frames_to_refuse(vector):
    with pytest.raises(ProtocolError):
        decode_frame(unhex(vector.frame)[4:])


def test_ids_and_certificates():
    network, device = vectors("identity", "network"), vectors("identity", "device")
    keys = [Ed25519PrivateKey.from_private_bytes(unhex(v["private"])) for v in (network, device)]
    root, leaf = (parse_certificate(unhex(v["certificate"])) for v in (network, device))
    for key, vector in zip(keys, (network, device), strict=True):
        assert sha256(key.public_key().public_bytes_raw()).hexdigest()[:32] == vector["id"]
    leaf.verify_directly_issued_by(root)
    read = read_credential(leaf)
    assert [read.id.hex(), read.not_before, read.not_after] == [
        device[name] for name in ("id", "not_before", "not_after")
    ]
    now = read.not_before + 3600
    assert (
        network_certificate(keys[0], serial=root.serial_number, now=now).hex()
        == network["certificate"]
    )
    issued = device_certificate(
        keys[0],
        keys[1].public_key(),
        serial=leaf.serial_number,
        now=now,
        valid_s=read.not_after - now,
    )
    assert issued.hex() == device["certificate"]


@each("identity", "charters")
def test_signed_charters(vector):
    network, signed = vectors("identity", "network"), vector.signed
    envelope, authority = json.loads(signed), unhex(network["certificate"])
    inner = signed[signed.index("{", 1) : signed.rindex(',"signature"')].encode()
    key = Ed25519PrivateKey.from_private_bytes(unhex(network["private"]))
    context = f"kdpnode charter {envelope['format']}\0".encode()
    assert b64decode(envelope["signature"]) == key.sign(context + inner)
    revoked = sorted(map(b64decode, envelope["charter"]["revoked"]))
    charter = open_charter(signed.encode(), authority)
    assert (sorted(charter.revoked), charter.privacy_radius_m) == (revoked, vector.privacy_radius_m)
    digest = sha256(signed.rstrip().encode() + b"\n" + b"".join(revoked)).digest()[:16]
    assert KnownCharters.open(signed.encode(), authority).digest == digest == unhex(vector.digest)


@each("keys", "place_keys")
def test_place_keys(vector):
    anchor = vector.anchor and Point(*vector.anchor)
    assert place_key(anchor, unhex(vector.id)).hex() == vector.key
    assert coarse_key(anchor, unhex(vector.id)).hex() == vector.coarse_key


@each("keys", "roundest")
def test_round_keys(vector):
    assert roundest(unhex(vector.after), unhex(vector.last)).hex() == vector.key
    assert reference.roundest(int(vector.after, 16), int(vector.last, 16)) == int(vector.key, 16)


@each("keys", "seats")
def test_seats(vector):
    members = tuple(
        Member(
            Contact(key := unhex(m["key"]), ""),
            key,
            seat=m["before"] and tuple(m["before"]),
        )
        for m in vector.members
    )
    view = View(unhex(vector.start), unhex(vector.end), 1, 0, members)
    assert [list(m.seat) for m in seated(view, vector.slots)] == [
        m["after"] for m in vector.members
    ]


@each("geometry", "margins")
def test_margins(vector):
    r = vector.privacy_radius_m
    assert margin_m(r) == reference.margin_m(r) == vector.margin_m


@each("geometry", "anchors")
def test_anchors(vector):
    inputs = unhex(vector.secret), unhex(vector.network), vector.privacy_radius_m
    anchor = Anchors(*inputs, None, vector.district_share).anchor_for(Point(*vector.position))
    expected = reference.anchor(*inputs, vector.district_share, *vector.position)
    assert [anchor.lat, anchor.lon] == expected == vector.anchor


@each("geometry", "probes")
def test_probes_and_squares(vector):
    stand_in = vector.stand_in and Point(*vector.stand_in)
    noise = NoisePoint(Point(*vector.noise_point), vector.margin_m, stand_in)
    assert probe_for(noise, vector.radius_m).radius_m == vector.probe_radius_m
    squares = squares_for((noise,), vector.radius_m, vector.reach_m)
    assert [list(astuple(square.box)) for square in squares] == vector.tiles
