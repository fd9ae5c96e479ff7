"""The Hub's certificate. Deque's own is made here, so that `up` can print the fingerprint that browsers will show."""

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization

from jupyter_deque.model.errors import Invalid


def fingerprint(pem: str) -> str:
    return x509.load_pem_x509_certificate(pem.encode()).fingerprint(hashes.SHA256()).hex(":").upper()


def check(pem: str, domain: str | None) -> None:
    if not domain:
        raise Invalid("A certificate is for a name. Add --domain, and point that at the address that `up` prints.")
    try:
        key = serialization.load_pem_private_key(pem.encode(), None)
        is_a_pair = x509.load_pem_x509_certificate(pem.encode()).public_key() == key.public_key()
    except (ValueError, TypeError):
        is_a_pair = False
    if not is_a_pair:
        raise Invalid("--certificate needs a PEM file with the chain and its key, which has no passphrase.")
