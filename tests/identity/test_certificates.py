import ssl
import time
from contextlib import suppress
from hashlib import sha256
from random import Random

import pytest
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from kdpnode.errors import BadInput
from kdpnode.identity.authority import Authority, make_identity
from kdpnode.identity.certificates import (
    BACKDATE_S,
    parse_certificate,
    read_credential,
    verified_credential,
)
from kdpnode.identity.device import Keys, StoredIdentity

NOW = int(time.time())


def device(seed, *, network=0, now=NOW, **options):
    authority = Authority.create(Random(f"network {network}").randbytes, NOW)
    return make_identity(authority, random=Random(seed).randbytes, now=now, **options)


def handshake(client, server, folder):
    """Run mutual TLS 1.3 in memory, and return whom each side saw."""
    up, down = ssl.MemoryBIO(), ssl.MemoryBIO()
    ends = []
    for identity, serves in ((client, False), (server, True)):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER if serves else ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname = False
        context.verify_mode = ssl.CERT_REQUIRED
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        context.minimum_version = ssl.TLSVersion.TLSv1_3
        context.load_verify_locations(cadata=identity.authority)
        key = identity.signing_key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
        (folder / "pem").write_text(ssl.DER_cert_to_PEM_cert(identity.certificate) + key.decode())
        context.load_cert_chain(folder / "pem")
        ends.append(context.wrap_bio(*((up, down) if serves else (down, up)), server_side=serves))
    for end in ends * 2:
        with suppress(ssl.SSLWantReadError):
            end.do_handshake()
    return [read_credential(parse_certificate(end.getpeercert(True))) for end in ends]


def test_two_devices_pass_strict_mutual_tls(tmp_path):
    a, b = device(1), device(2)
    assert handshake(a, b, tmp_path) == [b.credential, a.credential]


def test_a_clock_that_is_a_little_behind_accepts_a_new_certificate(tmp_path):
    early = device(1, now=NOW + 600)
    assert handshake(early, device(2), tmp_path)[1] == early.credential


@pytest.mark.parametrize(
    "options", [{"network": 1}, {"now": NOW - 100, "valid_s": 50}, {"now": NOW + 3 * BACKDATE_S}]
)
def test_tls_refuses_a_stranger_and_a_certificate_out_of_date(tmp_path, options):
    with pytest.raises(ssl.SSLCertVerificationError):
        handshake(device(1, **options), device(2), tmp_path)


def test_a_credential_gives_the_key_that_the_network_certified():
    made = device(1, valid_s=500)
    credential = verified_credential(made.certificate, made.authority)
    assert credential.public_key == made.signing_key.public_key().public_bytes_raw()
    assert credential.id == sha256(credential.public_key).digest()[:16]
    assert (credential.certificate, credential.not_after) == (made.certificate, NOW + 500)


def test_only_a_device_of_this_network_has_a_credential():
    me = device(1)
    altered = me.certificate.replace(me.credential.public_key, device(2).credential.public_key)
    for der in (me.authority, device(1, network=1).certificate, altered, me.certificate[:-1], b""):
        with pytest.raises(BadInput):
            verified_credential(der, me.authority)


def test_one_seed_gives_the_same_bytes():
    a, again, b = device(1), device(1), device(2)
    assert (a.authority, a.certificate, a.secret) == (
        again.authority,
        again.certificate,
        again.secret,
    )
    assert a.secret != b.secret


def test_an_identity_prints_no_secret():
    made = device(1)
    for secret in (
        made.secret,
        made.signing_key.private_bytes_raw(),
    ):
        assert repr(secret) not in repr(made)


def test_a_network_s_key_of_an_unknown_kind_is_refused():
    me, ed25519 = device(1), bytes.fromhex("06032b6570")
    keys = Keys(me.signing_key.private_bytes_raw())
    key_header = ed25519 + b"\x03\x21"
    damaged = me.authority.replace(key_header, key_header.replace(b"\x70", b"\x60"))
    stored = StoredIdentity(authority=damaged, certificate=me.certificate, keys=keys, peers=())
    with pytest.raises(BadInput, match="not signed by the network"):
        stored.verify()
