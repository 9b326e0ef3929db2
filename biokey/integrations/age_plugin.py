"""The plugin's side of age's plugin protocol (c2sp.org/age-plugin), for X25519 stanzas."""

from base64 import b64decode, b64encode
from collections.abc import Callable
from contextlib import suppress
from typing import BinaryIO, NamedTuple

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from biokey.errors import BiokeyError

_COLUMNS = 64
_NONCE = bytes(12)  # Each wrapping key is used once.


class ProtocolError(BiokeyError):
    """The client hung up, or does not speak the protocol."""


class Stanza(NamedTuple):
    words: list[str]  # The command, then its arguments.
    body: bytes


class Client:
    """The age process at the other end of standard input and output."""

    def __init__(self, source: BinaryIO, target: BinaryIO) -> None:
        self._source, self._target = source, target

    def send(self, command: str, body: bytes = b"") -> None:
        text = _encode(body)
        # A short last line, empty if need be, ends the body.
        lines = (text[start : start + _COLUMNS] for start in range(0, len(text) + 1, _COLUMNS))
        self._target.write("\n".join([f"-> {command}", *lines, ""]).encode())
        self._target.flush()

    def receive(self) -> Stanza:
        arrow, *words = self._line().split(" ")
        if arrow != "->" or not words:
            raise ProtocolError("the age client sent something other than a stanza")
        lines = [self._line()]
        while len(lines[-1]) == _COLUMNS:
            lines.append(self._line())
        try:
            return Stanza(words, _decode("".join(lines)))
        except ValueError:
            raise ProtocolError("the age client sent a stanza with a damaged body") from None

    def ask(self, command: str, body: bytes = b"") -> bytes | None:
        """The body of the client's `ok`, or None if it could not comply."""
        self.send(command, body)
        reply = self.receive()
        return reply.body if reply.words[0] == "ok" else None

    def _line(self) -> str:
        line = self._source.readline()
        if not line.endswith(b"\n"):
            raise ProtocolError("the age client hung up")
        return line[:-1].decode(errors="replace")


def serve(
    machine: str,
    client: Client,
    public_key: Callable[[str], bytes],
    private_key: Callable[[str], X25519PrivateKey],
) -> None:
    """Run one state machine. Each callback takes an identity, and may raise BiokeyError."""
    request = []
    while (stanza := client.receive()).words != ["done"]:
        request.append(stanza)
    identities = [" ".join(s.words[1:]) for s in request if s.words[0] == "add-identity"]
    try:
        publics = [public_key(identity) for identity in identities]
        if machine == "recipient-v1":
            _wrap_all(client, request, publics)
        else:
            _unwrap_all(client, request, identities, private_key)
    except (BiokeyError, OSError) as error:
        client.ask("error internal", str(error).encode(errors="replace"))
    client.send("done")


def _wrap_all(client: Client, request: list[Stanza], publics: list[bytes]) -> None:
    if any(stanza.words[0] == "add-recipient" for stanza in request):
        raise BiokeyError("biokey has no recipients of its own: use biokey pubkey --format age")
    for index, file_key in enumerate(s.body for s in request if s.words[0] == "wrap-file-key"):
        for public in publics:
            ephemeral = X25519PrivateKey.generate()
            share = ephemeral.public_key().public_bytes_raw()
            body = _cipher(ephemeral, public, share + public).encrypt(_NONCE, file_key, None)
            client.ask(f"recipient-stanza {index} X25519 {_encode(share)}", body)


def _unwrap_all(
    client: Client,
    request: list[Stanza],
    identities: list[str],
    private_key: Callable[[str], X25519PrivateKey],
) -> None:
    files: dict[str, list[tuple[bytes, bytes]]] = {}
    for words, body in request:
        if words[0] == "recipient-stanza" and words[2:3] == ["X25519"]:
            share = b""
            with suppress(ValueError):
                share = _decode(" ".join(words[3:]))
            if len(share) != 32 or len(body) != 32:
                raise BiokeyError("the file's header has a damaged X25519 stanza")
            files.setdefault(words[1], []).append((share, body))
    for index, stanzas in files.items():
        tries = (
            _unwrap(key, *stanza) for key in map(private_key, identities) for stanza in stanzas
        )
        if file_key := next(filter(None, tries), None):
            client.ask(f"file-key {index}", file_key)


def _unwrap(key: X25519PrivateKey, share: bytes, body: bytes) -> bytes | None:
    salt = share + key.public_key().public_bytes_raw()
    try:
        return _cipher(key, share, salt).decrypt(_NONCE, body, None)
    except InvalidTag:
        return None
    except ValueError:
        raise BiokeyError("the file's header has an X25519 share of low order") from None


def _cipher(key: X25519PrivateKey, peer: bytes, salt: bytes) -> ChaCha20Poly1305:
    shared = key.exchange(X25519PublicKey.from_public_bytes(peer))
    kdf = HKDF(SHA256(), 32, salt=salt, info=b"age-encryption.org/v1/X25519")
    return ChaCha20Poly1305(kdf.derive(shared))


def _encode(data: bytes) -> str:
    return b64encode(data).decode().rstrip("=")


def _decode(text: str) -> bytes:
    data = b64decode(text + "=" * (-len(text) % 4), validate=True)
    if _encode(data) != text:
        raise ValueError("age admits only canonical Base64 without padding")
    return data
