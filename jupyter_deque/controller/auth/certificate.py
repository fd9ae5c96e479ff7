"""TLS for the controller's port, with an admin's certificate or one of its own."""

import datetime
import ipaddress
import os
import ssl
from collections.abc import Sequence
from pathlib import Path

from jupyter_deque.controller.settings import OWN_CERTIFICATE, Controller
from jupyter_deque.model.errors import Invalid
from jupyter_deque.transport.dialing import fingerprint_of

APPS_CERTIFICATE = "apps-certificate.pem"
_HEADER, _FOOTER = "-----BEGIN CERTIFICATE-----", "-----END CERTIFICATE-----"


def speaks_tls(settings: Controller, addresses: list[str], *, by_default: bool) -> bool:
    """Of a port that is bound to these addresses."""
    if settings.tls_certificate or settings.tls is not None:
        return bool(settings.tls_certificate or settings.tls)
    is_on_loopback = all(ipaddress.ip_address(address).is_loopback for address in addresses)
    return by_default and not is_on_loopback and not settings.public_url.startswith("http://")


def server_context(home: Path, settings: Controller) -> ssl.SSLContext:
    if settings.tls_certificate:
        return _load(Path(settings.tls_certificate), settings.tls_key or None, "`tls_certificate` and `tls_key`")
    return _load(_own_certificate(home, settings), None, "that file")


def own_fingerprint(home: Path, settings: Controller) -> str:
    """What clients need, since no authority vouches for that certificate."""
    text = _own_certificate(home, settings).read_text()
    return fingerprint_of(
        ssl.PEM_cert_to_DER_cert(_HEADER + text.partition(_HEADER)[2].partition(_FOOTER)[0] + _FOOTER)
    )


def _load(file: Path, key: str | None, what_to_check: str) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(file, key, password="")
    except OSError as error:
        why = "it is not a PEM certificate with its key" if isinstance(error, ssl.SSLError) else error.strerror
        raise Invalid(f"Cannot use {file} for TLS: {why}. Check {what_to_check}.") from None
    return context


def _own_certificate(home: Path, settings: Controller) -> Path:
    """Made at its first use and never replaced, since tokens vouch for it."""
    if not (file := home / OWN_CERTIFICATE).exists():
        if first := settings.first_certificate:
            _load(Path(first), None, "`first_certificate`")
        file.with_suffix(".tmp").write_bytes(Path(first).read_bytes() if first else _self_signed())
        file.with_suffix(".tmp").replace(file)
    return file


def apps_certificate(home: Path, settings: Controller, names: list[str]) -> tuple[str, str | None]:
    """The files of its chain and its key. One of our own bears the names, since browsers and curl go by those."""
    for chain, key, what_to_check in (
        (settings.apps_certificate, settings.apps_key, "`apps_certificate` and `apps_key`"),
        (settings.tls_certificate, settings.tls_key, "`tls_certificate` and `tls_key`"),
    ):
        if chain:
            _load(Path(chain), key or None, what_to_check)
            return os.path.abspath(chain), os.path.abspath(key) if key else None
    names = sorted({name.strip("[]") for name in names})
    file, remark = home / "apps-key.pem", f"For {', '.join(names)}\n".encode()
    if not file.exists() or not file.read_bytes().startswith(remark):
        pem = _self_signed(names)
        (home / APPS_CERTIFICATE).write_bytes(pem[: pem.index(_FOOTER.encode()) + len(_FOOTER) + 1])
        file.with_suffix(".tmp").write_bytes(remark + pem)
        file.with_suffix(".tmp").replace(file)
    (home / APPS_CERTIFICATE).chmod(0o644)
    return str(file.absolute()), None


def _self_signed(host_names: Sequence[str] = ()) -> bytes:
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "Deque apps" if host_names else "Deque")])
    since, until = now - datetime.timedelta(days=1), now + datetime.timedelta(days=30 * 365)
    builder = x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number(), since, until)
    if host_names:
        alternatives: list[x509.GeneralName] = []
        for host in host_names:
            try:
                alternatives.append(x509.IPAddress(ipaddress.ip_address(host)))
            except ValueError:
                alternatives.append(x509.DNSName(host))
        builder = builder.add_extension(x509.SubjectAlternativeName(alternatives), critical=False)
        # Whoever trusts it must not thereby trust it to vouch for other names.
        builder = builder.add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return builder.sign(key, hashes.SHA256()).public_bytes(pem) + private
