"""A guard of its own: a folder with its certificate and its database, and a server over them."""

from __future__ import annotations

import asyncio
import os
import socket
from collections.abc import Callable
from datetime import UTC, datetime

import uvicorn
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from biokey.errors import BiokeyError, GuardError
from biokey.files import StrPath, lock_folder, make_folder, read_limited, write_private
from biokey.guard.limits import Limits
from biokey.guard.location import (
    INVITATION_DAYS,
    invitation,
    join_address,
    pinned_location,
    split_address,
)
from biokey.guard.protocol import MAX_MESSAGE
from biokey.guard.server.app import BODY_SECONDS, create_app
from biokey.guard.server.database import Database

CERTIFICATE = "certificate.pem"  # With its private key.
# PEM readers skip this line. By it, no command's output replaces the file.
HEADING = b"biokey-guard certificate\n"
SQLITE = "guard.sqlite"
DATABASE_URL = "database.url"  # Present only if the database is elsewhere.
MAX_FILE = 64 * 1024

MAX_CONNECTIONS = 400  # Past this the server answers 503, which bounds its memory.
REQUEST_SECONDS = 2 * BODY_SECONDS  # For a request, headers and all, to arrive and be answered.
MAX_REQUEST = 2 * MAX_MESSAGE  # Bytes, headers and all.


class Folder:
    """Everything that a guard keeps. `database` is remembered, so that it is given only once."""

    def __init__(self, path: StrPath, database: str | None = None, *, create: bool = True) -> None:
        self.path = os.path.abspath(path)
        self.certificate = os.path.join(self.path, CERTIFICATE)
        if not create and not os.path.exists(self.certificate):
            raise GuardError(f"{path} is not a guard's folder: it has no {CERTIFICATE}")
        make_folder(self.path)
        with lock_folder(self.path):
            if not os.path.exists(self.certificate):
                write_private(self.certificate, _new_certificate())
            self.database = self._open_database(database)

    def _open_database(self, url: str | None) -> Database:
        remembered = os.path.join(self.path, DATABASE_URL)
        if url is not None:
            database = Database(url)
            write_private(remembered, url.encode(), replace=True)
            return database
        if os.path.exists(remembered):
            return Database(read_limited(remembered, MAX_FILE, "a URL").decode().strip())
        return Database.in_file(os.path.join(self.path, SQLITE))

    @property
    def pin(self) -> bytes:
        pem = read_limited(self.certificate, MAX_FILE, "a certificate")
        try:
            return x509.load_pem_x509_certificate(pem).fingerprint(SHA256())
        except ValueError:
            raise GuardError(f"{self.certificate} is damaged: restore it from a backup") from None

    def invite(self, address: str, name: str = "", days: float = INVITATION_DAYS) -> str:
        """A single-use invitation to this guard, for clients that reach it at HOST:PORT."""
        return invitation(pinned_location(address, self.pin), self.database.invite(name, days))


def serve(folder: Folder, listen: str, limits: Limits, on_ready: Callable[[str], None]) -> None:
    """Run until interrupted. `on_ready` gets the address, whose port is a free one if it was 0."""
    host, port = split_address(listen)
    config = uvicorn.Config(
        create_app(folder.database, limits=limits),
        ssl_certfile=folder.certificate,
        http=BoundedProtocol,
        ws="none",
        limit_concurrency=MAX_CONNECTIONS,
        proxy_headers=False,
        server_header=False,
        access_log=False,
        log_level="warning",
        timeout_graceful_shutdown=1,
    )
    config.load()
    assert config.ssl
    config.ssl.num_tickets = 0  # No client resumes a session.
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=config.backlog)
    except OSError as error:
        raise BiokeyError(f"the guard cannot listen on {listen}: {error.strerror}") from None
    with listener:
        # Headers and body are written apart, and the body must not wait for an acknowledgement.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        on_ready(join_address(host, listener.getsockname()[1]))
        uvicorn.Server(config).run([listener])


class BoundedProtocol(HttpToolsProtocol):
    """uvicorn would wait for a request's headers for ever, and keep any amount of them."""

    _deadline: asyncio.TimerHandle
    _received: int

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._expect_request()

    def data_received(self, data: bytes) -> None:
        self._received += len(data)
        if self._received > MAX_REQUEST:
            self.transport.abort()
        else:
            super().data_received(data)

    def on_response_complete(self) -> None:
        self._deadline.cancel()
        self._expect_request()
        super().on_response_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        self._deadline.cancel()
        super().connection_lost(exc)

    def _expect_request(self) -> None:
        self._received = 0
        self._deadline = self.loop.call_later(REQUEST_SECONDS, self.transport.abort)


def _new_certificate() -> bytes:
    """Self-signed, and without an end (RFC 5280, 4.1.2.5), because clients pin it."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "biokey guard")])
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number())
        .not_valid_before(datetime.now(UTC))
        .not_valid_after(datetime(9999, 12, 31, 23, 59, 59, tzinfo=UTC))
        .sign(key, SHA256())
    )
    private = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    return HEADING + certificate.public_bytes(Encoding.PEM) + private
