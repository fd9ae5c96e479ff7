"""What tests of async code share."""

import asyncio
import ssl
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

PATIENCE_S = 60


def finish(work):
    """Runs a coroutine with a deadline, on a thread of its own, since Playwright may have left a loop in this one."""

    async def in_time():
        async with asyncio.timeout(PATIENCE_S):
            return await work

    with ThreadPoolExecutor() as thread:
        return thread.submit(asyncio.run, in_time()).result()


def own_certificate(folder):
    """A server's TLS context for 127.0.0.1, and that of a client that trusts it."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name, day = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "test")]), timedelta(days=1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    builder = builder.add_extension(x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), False)
    certificate = builder.sign(key, SHA256()).public_bytes(Encoding.PEM)
    (folder / "tls.pem").write_bytes(certificate + key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
    servers, clients = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    servers.load_cert_chain(folder / "tls.pem")
    clients.load_verify_locations(cadata=certificate.decode())
    return servers, clients
