"""Encrypt and decrypt streams of any length in the age format, on pyrage."""

from base64 import b64decode
from collections.abc import Iterable
from typing import Any, BinaryIO

import pyrage
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from biokey.errors import BiokeyError, InvalidArgument, NoMatch
from biokey.integrations import age_keys, formats

# The library's time grows with the square of a header's length. These keep it under a second.
MAX_HEADER = 128 * 1024
MAX_STANZAS = 1000
MAX_RECIPIENTS = 150  # So that we can read what we write: an RSA-4096 stanza has over 700 bytes.

_MAGIC = b"age-encryption.org/v1\n"
_ARMOR = b"-----BEGIN AGE ENCRYPTED FILE-----"


class InvalidCiphertext(BiokeyError):
    """The file is not in the age format, or it is damaged or cut short."""


class NotARecipient(NoMatch):
    """The file was encrypted to other keys."""


def encrypt(
    source: BinaryIO, target: BinaryIO, recipients: Iterable[str], *, armor: bool = False
) -> None:
    """Encrypt to each recipient: `age1...`, or an SSH public key."""
    parsed = [_recipient(text, number) for number, text in enumerate(recipients, 1)]
    if not 1 <= len(parsed) <= MAX_RECIPIENTS:
        raise InvalidArgument(f"a file has 1 to {MAX_RECIPIENTS} recipients, not {len(parsed)}")
    with _Pipe(source, target) as pipe:
        pyrage.encrypt_io(pipe, pipe, parsed, armored=armor)


def decrypt(
    source: BinaryIO, target: BinaryIO, *keys: X25519PrivateKey | Ed25519PrivateKey
) -> None:
    """Decrypt with whichever key fits. See `Ciphertext.decrypt`."""
    Ciphertext(source).decrypt(target, *keys)


class Ciphertext:
    """An age file whose start is checked at once, so that a wrong file costs no handwriting."""

    def __init__(self, source: BinaryIO) -> None:
        self._source = source
        # Mail and editors put a byte order mark or blank lines in front of armored text.
        self._head = source.read(2 * MAX_HEADER).removeprefix(b"\xef\xbb\xbf").lstrip()
        start = _unarmor(self._head) if self._head.startswith(_ARMOR) else self._head
        if not start.startswith(_MAGIC):
            raise InvalidCiphertext("the input is not an age file, or its line ends were changed")
        header, end, _ = start[:MAX_HEADER].partition(b"\n--- ")
        if not end:
            raise InvalidCiphertext(f"the age header is cut short, or has over {MAX_HEADER} bytes")
        if header.count(b"\n-> ") > MAX_STANZAS:
            raise InvalidCiphertext(f"the age file has over {MAX_STANZAS} recipients")
        if b"\n-> scrypt " in header:
            raise NotARecipient("the file is encrypted with a passphrase: use age -d")

    def decrypt(self, target: BinaryIO, *keys: X25519PrivateKey | Ed25519PrivateKey) -> None:
        """Write only authenticated blocks. After an error, what was written is incomplete."""
        identities = [_identity(key) for key in keys]
        try:
            with _Pipe(self._source, target, self._head) as pipe:
                pyrage.decrypt_io(pipe, pipe, identities)
        except (pyrage.DecryptError, OSError) as error:
            if error is pipe.failure:
                raise
            if str(error) == "No matching keys found":
                raise NotARecipient("the file was not encrypted to this key") from None
            raise InvalidCiphertext("the age file is damaged or cut short") from None


class _Pipe:
    """Both ends of a stream, which raises on exit the first failure of either.

    pyrage drops an error in its last write, so a full disk would pass for success.
    """

    def __init__(self, source: BinaryIO, target: BinaryIO, head: bytes = b"") -> None:
        self._source, self._target, self._head = source, target, memoryview(head)
        self.failure: BaseException | None = None

    def read(self, size: int) -> bytes:
        part, self._head = bytes(self._head[:size]), self._head[size:]
        try:
            return part or self._source.read(size)
        except BaseException as error:
            self.failure = self.failure or error
            raise

    def write(self, data: bytes) -> int:
        try:
            return self._target.write(data)
        except BaseException as error:
            self.failure = self.failure or error
            raise

    def __enter__(self) -> Any:
        return self

    def __exit__(self, *_: object) -> None:
        if self.failure:
            raise self.failure from None


def _unarmor(head: bytes) -> bytes:
    """The start of an armored file, as far as whole groups of Base64 reach."""
    text = b"".join(head.removeprefix(_ARMOR).partition(b"-----")[0].split())
    try:
        return b64decode(text[: len(text) // 4 * 4])
    except ValueError:
        raise InvalidCiphertext("the age file's armor is damaged") from None


def _recipient(text: str, number: int) -> Any:
    kind = pyrage.ssh if text.startswith("ssh-") else pyrage.x25519
    try:
        return kind.Recipient.from_str(text)
    except (pyrage.RecipientError, UnicodeEncodeError):
        # The text is not shown, since it may be a private key given by mistake.
        raise InvalidArgument(f"recipient {number} is no age1... or SSH public key") from None


def _identity(key: X25519PrivateKey | Ed25519PrivateKey) -> Any:
    if isinstance(key, Ed25519PrivateKey):
        return pyrage.ssh.Identity.from_buffer(formats.private_key(key, "openssh").encode())
    return pyrage.x25519.Identity.from_str(age_keys.secret_identity(key.private_bytes_raw()))
