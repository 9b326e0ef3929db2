"""Encrypt and decrypt streams of any length in the age format (c2sp.org/age), on pyrage.

pyrage does the cryptography. It lets through some headers and some armor that the format forbids,
so their grammar is checked here.
"""

import re
from base64 import b64decode, b64encode
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import Any, BinaryIO

import pyrage
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPublicKey
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.serialization import load_ssh_public_key

from biokey.errors import BiokeyError, InvalidArgument, NoMatch
from biokey.integrations import age_keys, formats
from biokey.integrations.streams import Relay, read_blocks

# pyrage's time grows with the square of a header's length. These keep it under a second.
MAX_HEADER = 128 * 1024
MAX_STANZAS = 1000
MAX_RECIPIENTS = 150  # So that we can read what we write: an RSA-4096 stanza has over 700 bytes.

_BLOCK = 128 * 1024  # Bytes read at a time. Each system call counts in a large file.

_PRIME = 2**255 - 19  # Of Curve25519's field.
_SSH_TYPE = re.compile(r"(ssh|ecdsa|sk)-[\w@.-]{1,60}(?= )")

_MAGIC = b"age-encryption.org/v1\n"
# A stanza is a line of arguments, any number of full lines of Base64, and one shorter line.
_STANZAS = re.compile(rb"(?:->(?: [!-~]++)++\n(?:[A-Za-z0-9+/]{64}\n)*+[A-Za-z0-9+/]{0,63}\n)++")

_ARMOR = b"-----BEGIN AGE ENCRYPTED FILE-----"
_ARMOR_FULL_LINES = re.compile(rb"(?:[A-Za-z0-9+/]{64}\r?\n)*+")
_ARMOR_END = re.compile(
    rb"(?:((?:[A-Za-z0-9+/]{4}){0,15}[A-Za-z0-9+/]{2}(?:==|[A-Za-z0-9+/][A-Za-z0-9+/=]))\r?\n)?"
    rb"-----END AGE ENCRYPTED FILE-----\s*"
)


class InvalidCiphertext(BiokeyError):
    """The file is not in the age format, or it is damaged or cut short."""


class NotARecipient(NoMatch):
    """The file was encrypted to other keys."""


def encrypt(
    source: BinaryIO, target: BinaryIO, recipients: Iterable[str], *, armor: bool = False
) -> None:
    """Encrypt to each recipient: `age1...`, or an SSH public key."""
    if isinstance(recipients, str):
        raise InvalidArgument("recipients are a list of strings, even if there is only one")
    parsed = [_recipient(text, number) for number, text in enumerate(recipients, 1)]
    if not 1 <= len(parsed) <= MAX_RECIPIENTS:
        raise InvalidArgument(f"a file has 1 to {MAX_RECIPIENTS} recipients, not {len(parsed)}")
    with Relay(read_blocks(source, _BLOCK), target) as relay:
        pyrage.encrypt_io(relay, relay, parsed, armored=armor)


def decrypt(
    source: BinaryIO, target: BinaryIO, *keys: X25519PrivateKey | Ed25519PrivateKey
) -> None:
    """Decrypt with whichever key fits. See `Ciphertext.decrypt`."""
    Ciphertext(source).decrypt(target, *keys)


class Ciphertext:
    """An age file whose header is checked at once, so that a wrong file costs no handwriting."""

    def __init__(self, source: BinaryIO) -> None:
        blocks = read_blocks(source, _BLOCK)
        start = _start_of(blocks)
        # Mail and editors put a byte order mark or blank lines in front of armored text.
        first_line, _, rest = start.removeprefix(BOM_UTF8).lstrip().partition(b"\n")
        if first_line.removesuffix(b"\r") == _ARMOR:
            blocks = _without_armor(chain([rest], blocks))
            start = _start_of(blocks)
        _check_header(start)
        self._blocks = chain([start], blocks)

    def decrypt(self, target: BinaryIO, *keys: X25519PrivateKey | Ed25519PrivateKey) -> None:
        """Write only authenticated blocks. After an error, what was written is incomplete."""
        identities = [_identity(key) for key in keys]
        try:
            with Relay(self._blocks, target) as relay:
                pyrage.decrypt_io(relay, relay, identities)
        except (pyrage.DecryptError, OSError) as error:
            if error is relay.failure:
                raise
            if str(error) == "No matching keys found":
                raise NotARecipient("the file was not encrypted to any of these keys") from None
            raise InvalidCiphertext("the age file is damaged or cut short") from None


def _start_of(blocks: Iterator[bytes]) -> bytes:
    """Take enough blocks to hold the longest header."""
    start = bytearray()
    while len(start) < MAX_HEADER and (block := next(blocks, None)):
        start += block
    return bytes(start)


def _check_header(start: bytes) -> None:
    if not start.startswith(_MAGIC):
        raise InvalidCiphertext("the input is not an age file, or its line ends were changed")
    header, end, _ = start[:MAX_HEADER].partition(b"\n--- ")
    if not end:
        raise InvalidCiphertext(f"the age header is cut short, or has over {MAX_HEADER} bytes")
    count = header.count(b"\n-> ")
    if count > MAX_STANZAS:
        raise InvalidCiphertext(f"the age file has over {MAX_STANZAS} recipients")
    has_passphrase = b"\n-> scrypt " in header  # The format allows no other stanza beside it.
    if not _STANZAS.fullmatch(header + b"\n", len(_MAGIC)) or (has_passphrase and count > 1):
        raise InvalidCiphertext("the age file's header is damaged")
    if has_passphrase:
        raise NotARecipient("the file is encrypted with a passphrase, which age itself asks for")


def _without_armor(text: Iterator[bytes]) -> Iterator[bytes]:
    """The bytes that follow the armor's first line: full lines, a shorter one, and the footer."""
    pending = b""
    for block in text:
        pending += block
        full_lines = _ARMOR_FULL_LINES.match(pending)
        if full_lines and full_lines[0]:
            yield b64decode(full_lines[0])
            pending = pending[full_lines.end() :]
        if len(pending) > _BLOCK:  # Far more than a last line and a footer.
            raise InvalidCiphertext("the age file's armor is damaged")
    end = _ARMOR_END.fullmatch(pending)
    if not end or (end[1] and b64encode(b64decode(end[1])) != end[1]):
        raise InvalidCiphertext("the age file's armor is damaged or cut short")
    if end[1]:
        yield b64decode(end[1])


def _recipient(text: str, number: int) -> Any:
    if not isinstance(text, str):
        raise InvalidArgument(f"a recipient is text such as age1..., not {type(text).__name__}")
    kind = pyrage.ssh if text.startswith("ssh-") else pyrage.x25519
    try:
        recipient = kind.Recipient.from_str(text)
    except (pyrage.RecipientError, UnicodeEncodeError):
        # The text is not shown, since it may be a private key given by mistake.
        raise InvalidArgument(f"recipient {number} {_flaw(text)}") from None
    if not text.startswith("ssh-rsa"):
        try:  # pyrage would panic where this fails.
            X25519PrivateKey.generate().exchange(_curve_point(text))
        except ValueError:
            raise InvalidArgument(
                f"recipient {number} is a low-order point, which is nobody's key: ask for it again"
            ) from None
    return recipient


def _flaw(text: str) -> str:
    """Why pyrage does not take a recipient."""
    ssh_type = _SSH_TYPE.match(text)
    if ssh_type and ssh_type[0] not in ("ssh-ed25519", "ssh-rsa"):
        return f"is of type {ssh_type[0]}, and age takes only ssh-ed25519 and ssh-rsa: leave it out"
    with suppress(ValueError):
        if ssh_type and isinstance(key := load_ssh_public_key(text.encode()), RSAPublicKey):
            return f"has {key.key_size:,} bits: biokey takes RSA keys of 2,048 to 4,096, so use age"
    if ssh_type or text.startswith("age1"):
        return "is mistyped or cut short, or is of a kind that needs age itself"
    return "is no age1... or SSH public key"


def _curve_point(text: str) -> X25519PublicKey:
    """The X25519 key of a valid age or ssh-ed25519 recipient (RFC 7748, section 4.1)."""
    if not text.startswith("ssh-"):
        return X25519PublicKey.from_public_bytes(age_keys.decode(text)[1])
    y = int.from_bytes(b64decode(text.split()[1])[-32:], "little") % 2**255
    u = (1 + y) * pow(1 - y, -1, _PRIME) % _PRIME
    return X25519PublicKey.from_public_bytes(u.to_bytes(32, "little"))


def _identity(key: X25519PrivateKey | Ed25519PrivateKey) -> Any:
    if isinstance(key, Ed25519PrivateKey):
        return pyrage.ssh.Identity.from_buffer(formats.private_key(key, "openssh").encode())
    if isinstance(key, X25519PrivateKey):
        return pyrage.x25519.Identity.from_str(age_keys.secret_identity(key.private_bytes_raw()))
    raise InvalidArgument(f"expected an X25519 or Ed25519 private key, not {type(key).__name__}")
