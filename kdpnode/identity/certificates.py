"""X.509 certificates for a network and its devices, and what a peer learns from one.

Every key is Ed25519. A device's subject holds its id (CN), and nothing that names its owner.
Any other attribute of the subject is ignored.
"""

from datetime import UTC, datetime
from functools import lru_cache
from hashlib import sha256
from typing import Literal

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.serialization import Encoding
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID
from msgspec import Struct

from kdpnode.errors import BadInput
from kdpnode.wire import limits

ID_BYTES = limits.KEY_BYTES  # An id is its peer's key on the cohort ring.
KEY_BYTES = 32
BACKDATE_S = 3600  # A device whose clock is a little behind can use a new certificate at once.
EXPIRY_NOTICE_S = 30 * 86_400
_NO_EXPIRY = datetime(9999, 12, 31, 23, 59, 59, tzinfo=UTC)  # RFC 5280, section 4.1.2.5.


class Credential(Struct, frozen=True, kw_only=True):
    """What the network vouches for about one device. Times are seconds since 1970."""

    id: bytes
    not_before: float
    not_after: float
    public_key: bytes  # Raw Ed25519.
    certificate: bytes  # DER.

    def __repr__(self) -> str:
        return f"Credential({self.id.hex()})"


def expiry_state(not_after: float, now: float) -> Literal["valid", "expiring", "expired"]:
    """An `expiring` certificate still works, and its holder is told to have it renewed."""
    if now > not_after:
        return "expired"
    return "expiring" if now > not_after - EXPIRY_NOTICE_S else "valid"


def key_id(public_key: Ed25519PublicKey) -> bytes:
    """Return the id of the peer, or of the network, that has this key."""
    return raw_key_id(public_key.public_bytes_raw())


def raw_key_id(public_key: bytes) -> bytes:
    return sha256(public_key).digest()[:ID_BYTES]


def parse_certificate(der: bytes) -> x509.Certificate:
    try:
        return x509.load_der_x509_certificate(der)
    except (ValueError, x509.InvalidVersion) as error:
        raise BadInput("the certificate is damaged") from error


def public_key_of(certificate: x509.Certificate) -> Ed25519PublicKey:
    try:
        key = certificate.public_key()
    except (ValueError, UnsupportedAlgorithm) as error:
        raise BadInput("the certificate's key is damaged") from error
    if not isinstance(key, Ed25519PublicKey):
        raise BadInput("the certificate's key is not Ed25519")
    return key


def read_credential(certificate: x509.Certificate) -> Credential:
    """Read a device's certificate. Checking who signed it is the caller's job (TLS does)."""
    public_key = public_key_of(certificate).public_bytes_raw()
    try:
        is_root = certificate.subject == certificate.issuer
        credential = Credential(
            id=raw_key_id(public_key),
            not_before=certificate.not_valid_before_utc.timestamp(),
            not_after=certificate.not_valid_after_utc.timestamp(),
            public_key=public_key,
            certificate=certificate.public_bytes(Encoding.DER),
        )
    except (KeyError, TypeError, ValueError) as error:
        raise BadInput("the certificate is damaged") from error
    if is_root:
        raise BadInput("the certificate is not a kdpnode device's")
    return credential


@lru_cache(maxsize=512)
def verified_credential(der: bytes, authority: bytes) -> Credential:
    """Read a certificate that the network signed. Its dates and revocation are not checked."""
    certificate = parse_certificate(der)
    try:
        certificate.verify_directly_issued_by(parse_certificate(authority))
    except (InvalidSignature, UnsupportedAlgorithm, ValueError, TypeError) as error:
        raise BadInput("the certificate was not signed by the network") from error
    return read_credential(certificate)


def is_signed_by(signer: Credential, signature: bytes, text: bytes) -> bool:
    try:
        Ed25519PublicKey.from_public_bytes(signer.public_key).verify(signature, text)
    except InvalidSignature:
        return False
    return True


def network_certificate(key: Ed25519PrivateKey, *, serial: int, now: float) -> bytes:
    """Return the self-signed root of a network, as DER. It never expires."""
    public_key = key.public_key()
    return (
        _builder(public_key, issuer=public_key, serial=serial, now=now)
        .subject_name(_name(public_key))
        .not_valid_after(_NO_EXPIRY)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(_key_usage(issues=True), critical=True)
        .sign(key, None)
        .public_bytes(Encoding.DER)
    )


def device_certificate(
    issuer: Ed25519PrivateKey,
    public_key: Ed25519PublicKey,
    *,
    serial: int,
    now: float,
    valid_s: float,
) -> bytes:
    """Return a certificate for both ends of a TLS connection, as DER."""
    uses = [ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH]
    return (
        _builder(public_key, issuer=issuer.public_key(), serial=serial, now=now)
        .subject_name(_name(public_key))
        .not_valid_after(datetime.fromtimestamp(now + valid_s, UTC))
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(_key_usage(issues=False), critical=True)
        .add_extension(x509.ExtendedKeyUsage(uses), critical=False)
        .sign(issuer, None)
        .public_bytes(Encoding.DER)
    )


def _builder(
    public_key: Ed25519PublicKey, *, issuer: Ed25519PublicKey, serial: int, now: float
) -> x509.CertificateBuilder:
    # OpenSSL's strict verification demands both key identifiers.
    return (
        x509.CertificateBuilder()
        .issuer_name(_name(issuer))
        .public_key(public_key)
        .serial_number(serial)
        .not_valid_before(datetime.fromtimestamp(now - BACKDATE_S, UTC))
        .add_extension(x509.SubjectKeyIdentifier(key_id(public_key)), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier(key_id(issuer), None, None), critical=False)
    )


def _name(public_key: Ed25519PublicKey) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, key_id(public_key).hex())])


def _key_usage(*, issues: bool) -> x509.KeyUsage:
    return x509.KeyUsage(
        digital_signature=True,
        key_cert_sign=issues,
        crl_sign=False,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        encipher_only=False,
        decipher_only=False,
    )
