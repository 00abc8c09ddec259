"""A self-signed certificate for this machine, since browsers give a microphone to HTTPS only."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from .ports import LOOPBACK

_LIFETIME = timedelta(days=397)  # the longest that every browser takes
_RENEW_WITHIN = timedelta(days=30)
_CLOCK_SKEW = timedelta(days=1)


def self_signed(addresses: Sequence[str]) -> bytes:
    """The certificate and its private key, as PEM."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, "nevermute")])
    begins = datetime.now(UTC) - _CLOCK_SKEW
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number())
        .not_valid_before(begins)
        .not_valid_after(begins + _LIFETIME)
        .add_extension(x509.SubjectAlternativeName(_names(addresses)), critical=False)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    return certificate.public_bytes(pem) + key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )


def still_serves(pem: bytes, addresses: Sequence[str]) -> bool:
    try:
        serialization.load_pem_private_key(pem, password=None)
        certificate = x509.load_pem_x509_certificate(pem)
        covered = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName)
    except (ValueError, TypeError, x509.ExtensionNotFound):
        return False
    is_fresh = certificate.not_valid_after_utc > datetime.now(UTC) + _RENEW_WITHIN
    return is_fresh and set(_names(addresses)) <= set(covered.value)


def _names(addresses: Sequence[str]) -> list[x509.GeneralName]:
    numeric = (x509.IPAddress(ip_address(address)) for address in (*addresses, LOOPBACK))
    return [*numeric, x509.DNSName("localhost")]
