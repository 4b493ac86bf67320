"""A certificate authority that lives for one test."""

import ssl
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

LOOPBACK = x509.IPAddress(ip_address("127.0.0.1"))


class Authority:
    def __init__(self, home: Path, name: str) -> None:
        self._home = home
        self._name = name
        self._key = ec.generate_private_key(ec.SECP256R1())
        is_authority = x509.BasicConstraints(ca=True, path_length=None)
        self.file = self._sign(name, self._key, is_authority, starts_in_s=-3600)

    def issue(
        self, name: str, host: x509.GeneralName = LOOPBACK, starts_in_s: int = -3600
    ) -> tuple[Path, Path]:
        """The files of a new certificate and of its key."""
        key = ec.generate_private_key(ec.SECP256R1())
        key_file = self._home / f"{name}.key"
        key_file.write_bytes(key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
        return self._sign(name, key, x509.SubjectAlternativeName([host]), starts_in_s), key_file

    def server(self, host: x509.GeneralName = LOOPBACK, starts_in_s: int = -3600) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(*self.issue("server", host, starts_in_s))
        return context

    def _sign(
        self,
        name: str,
        key: ec.EllipticCurvePrivateKey,
        extension: x509.ExtensionType,
        starts_in_s: int,
    ) -> Path:
        start = datetime.now(UTC) + timedelta(seconds=starts_in_s)
        builder = x509.CertificateBuilder(
            issuer_name=x509.Name.from_rfc4514_string(f"CN={self._name}"),
            subject_name=x509.Name.from_rfc4514_string(f"CN={name}"),
            public_key=key.public_key(),
            serial_number=x509.random_serial_number(),
            not_valid_before=start,
            not_valid_after=start + timedelta(days=1),
        )
        certificate = builder.add_extension(extension, critical=False).sign(self._key, SHA256())
        file = self._home / f"{name}.pem"
        file.write_bytes(certificate.public_bytes(Encoding.PEM))
        return file
