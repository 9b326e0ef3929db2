"""The plugin's side of age's plugin protocol (c2sp.org/age-plugin), for X25519 stanzas."""

from base64 import b64decode, b64encode
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from itertools import product
from typing import BinaryIO, NamedTuple, Protocol

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from biokey.errors import BiokeyError
from biokey.integrations.age import NotARecipient
from biokey.integrations.age_keys import PluginIdentity, parse_plugin_identity

_COLUMNS = 64  # Characters in a full line of a stanza's body.
_WRAPPED_LENGTH = 32  # Bytes: a file key of 16, and its tag.
_NONCE = bytes(12)  # Each wrapping key is used once.


class ProtocolError(BiokeyError):
    """The client hung up, or does not speak the protocol."""


class Stanza(NamedTuple):
    words: list[str]  # The command, then its arguments.
    body: bytes


class WrappedKey(NamedTuple):
    share: bytes  # The sender's ephemeral public key.
    body: bytes


class Client:
    """The age process at the other end of standard input and output."""

    def __init__(
        self, source: BinaryIO, target: BinaryIO, explain: Callable[[Exception], str] = str
    ) -> None:
        self._source, self._target = source, target
        self.explain = explain  # Words an error for age's user.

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


class KeySource(Protocol):
    """Where the keys are. None is the empty identity. Each call may raise BiokeyError."""

    def public_key(self, identity: PluginIdentity | None) -> bytes:
        """The key to encrypt to."""

    def private_keys(
        self, identity: PluginIdentity | None
    ) -> AbstractContextManager[Sequence[X25519PrivateKey]]:
        """The keys to try on a file. The block ends with NotARecipient if none of them fits."""


def serve(machine: str, client: Client, source: KeySource) -> None:
    """Run one of the two state machines, `recipient-v1` or `identity-v1`."""
    request: dict[str, list[Stanza]] = defaultdict(list)
    while (stanza := client.receive()).words != ["done"]:
        request[stanza.words[0]].append(Stanza(stanza.words[1:], stanza.body))
    identities = []
    for index, stanza in enumerate(request["add-identity"]):
        with _reported_as(client, f"error identity {index}"):
            identities.append(parse_plugin_identity(" ".join(stanza.words)))
    if len(identities) == len(request["add-identity"]):  # One damaged identity stops them all.
        run = _wrap if machine == "recipient-v1" else _unwrap
        run(client, request, identities, source)
    client.send("done")


@contextmanager
def _reported_as(client: Client, command: str) -> Iterator[None]:
    """Pass a failure of the block on to the client, and go on."""
    try:
        yield
    except ProtocolError:
        raise
    except (BiokeyError, OSError) as error:
        client.ask(command, client.explain(error).encode(errors="replace"))


def _wrap(
    client: Client,
    request: dict[str, list[Stanza]],
    identities: list[PluginIdentity | None],
    source: KeySource,
) -> None:
    for index in range(len(request["add-recipient"])):
        client.ask(f"error recipient {index}", b"biokey uses age's ordinary age1... recipients")
    publics = []
    for index, identity in enumerate(identities):
        with _reported_as(client, f"error identity {index}"):
            publics.append(source.public_key(identity))
    if request["add-recipient"] or len(publics) < len(identities):
        return
    for index, (_, file_key) in enumerate(request["wrap-file-key"]):
        for public in publics:
            ephemeral = X25519PrivateKey.generate()
            share = ephemeral.public_key().public_bytes_raw()
            body = _cipher(ephemeral, public, share + public).encrypt(_NONCE, file_key, None)
            client.ask(f"recipient-stanza {index} X25519 {_encode(share)}", body)


def _unwrap(
    client: Client,
    request: dict[str, list[Stanza]],
    identities: list[PluginIdentity | None],
    source: KeySource,
) -> None:
    files = _wrapped_keys(client, request["recipient-stanza"])
    for identity in identities:
        if not files:
            return
        # age gives up on the file at any `error`. With no keystore, another keystore or a miss,
        # one of its other identities may still open the file, so those are only messages.
        with (
            _reported_as(client, "msg"),
            suppress(NotARecipient),  # The protocol says that by silence.
            source.private_keys(identity) as keys,
        ):
            for index, wrapped in list(files.items()):
                if file_key := _first_that_opens(keys, wrapped):
                    client.ask(f"file-key {index}", file_key)
                    del files[index]
            if files:
                raise NotARecipient("the file was not encrypted to any key of this keystore")


def _wrapped_keys(client: Client, stanzas: list[Stanza]) -> dict[str, list[WrappedKey]]:
    """The X25519 stanzas of each file. A file with a damaged one is reported, and left out."""
    headers: dict[str, list[Stanza]] = defaultdict(list)
    for words, body in stanzas:
        if len(words) < 2:
            raise ProtocolError("the age client sent a stanza without its file or its type")
        headers[words[0]].append(Stanza(words[1:], body))
    files = {}
    for index, header in headers.items():
        ours = {place: stanza for place, stanza in enumerate(header) if stanza.words[0] == "X25519"}
        wrapped = []
        for place, stanza in ours.items():
            with _reported_as(client, f"error stanza {index} {place}"):
                wrapped.append(_parse_x25519(stanza))
        if wrapped and len(wrapped) == len(ours):
            files[index] = wrapped
    return files


def _parse_x25519(stanza: Stanza) -> WrappedKey:
    with suppress(ValueError):
        share = _decode(" ".join(stanza.words[1:]))
        # Any key shows whether the share has the wrong length or a low order.
        X25519PrivateKey.generate().exchange(X25519PublicKey.from_public_bytes(share))
        if len(stanza.body) == _WRAPPED_LENGTH:
            return WrappedKey(share, stanza.body)
    raise BiokeyError("the file's header has a damaged X25519 stanza")


def _first_that_opens(keys: Sequence[X25519PrivateKey], wrapped: list[WrappedKey]) -> bytes | None:
    for key, (share, body) in product(keys, wrapped):
        salt = share + key.public_key().public_bytes_raw()
        with suppress(InvalidTag):
            return _cipher(key, share, salt).decrypt(_NONCE, body, None)
    return None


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
