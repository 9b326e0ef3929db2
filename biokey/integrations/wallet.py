"""A BIP-39 wallet with SLIP-0010 Ed25519 accounts, for Solana and Stellar."""

from __future__ import annotations

import re
import unicodedata
from base64 import b32encode, b64encode
from binascii import crc_hqx
from collections.abc import Callable
from typing import NamedTuple

from base58 import b58encode
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.hashes import SHA512
from cryptography.hazmat.primitives.hmac import HMAC
from mnemonic import Mnemonic

from biokey.errors import InvalidArgument
from biokey.extractor.keys import Keys
from biokey.extractor.primitives import utf8

MAX_PHRASE = 4096  # Characters, with any numbering.
HARDENED = 2**31


def _base58(data: bytes) -> str:
    return b58encode(data).decode()


def _strkey(public: bytes) -> str:
    """Stellar's account address (SEP-23): a version byte, the key, and a CRC-16."""
    payload = b"\x30" + public
    return b32encode(payload + crc_hqx(payload, 0).to_bytes(2, "little")).decode()


class Chain(NamedTuple):
    path: str  # With a place for the account's number.
    address: Callable[[bytes], str]
    signature: Callable[[bytes], str]


CHAINS = {
    "solana": Chain("m/44'/501'/{}'/0'", _base58, _base58),
    "stellar": Chain("m/44'/148'/{}'", _strkey, lambda data: b64encode(data).decode()),
}


class Account(NamedTuple):
    """One key of a wallet. Wallets differ in their paths, so an address comes with its own."""

    chain: str
    path: str
    address: str
    key: Ed25519PrivateKey

    def sign(self, message: bytes) -> str:
        """Ed25519 over exactly these bytes, as the chain writes it: Base58 or Base64."""
        return CHAINS[self.chain].signature(self.key.sign(message))


class Wallet:
    def __init__(self, phrase: str, passphrase: str = "") -> None:
        """A wallet from any BIP-39 phrase, and its BIP-39 passphrase if it has one."""
        self.phrase = parse_phrase(phrase)
        self.passphrase = utf8(passphrase, "NFKD", "BIP-39 passphrase").decode()
        self._seed = Mnemonic.to_seed(self.phrase, self.passphrase)

    @classmethod
    def from_keys(cls, keys: Keys) -> Wallet:
        """The wallet of 24 words that these keys derive. It reveals no other key."""
        return cls(Mnemonic("english").to_mnemonic(keys.for_purpose("wallet")))

    @classmethod
    def loads(cls, data: bytes) -> Wallet:
        phrase, _, passphrase = data.partition(b"\n")
        try:
            return cls(phrase.decode(), passphrase.decode())
        except UnicodeDecodeError:
            raise InvalidArgument("the stored secret is not a wallet") from None

    def dumps(self) -> bytes:
        """The phrase and the passphrase, to store as a secret."""
        return f"{self.phrase}\n{self.passphrase}".encode()

    def account(self, chain: str, number: int = 0, *, path: str | None = None) -> Account:
        """The account at the chain's usual path, or else at `path`."""
        indexes = account_path(chain, number, path)
        key = slip10_key(self._seed, indexes)
        address = CHAINS[chain].address(key.public_key().public_bytes_raw())
        return Account(chain, "m" + "".join(f"/{index}'" for index in indexes), address, key)

    def __repr__(self) -> str:
        return "<Wallet>"

    def __reduce__(self) -> str:
        raise TypeError("a Wallet cannot be pickled: that would write its phrase out")


def account_path(chain: str, number: int = 0, path: str | None = None) -> list[int]:
    """The indexes of an account's path, each less its hardening bit."""
    if chain not in CHAINS:
        raise InvalidArgument(f"the chains are {' and '.join(CHAINS)}, not {chain!r}")
    if not 0 <= number < HARDENED:
        raise InvalidArgument(f"an account's number is 0 to {HARDENED - 1}")
    path = CHAINS[chain].path.format(number) if path is None else path.strip()
    if not re.fullmatch(r"m(/[0-9]{1,10}['\u2019h]){0,255}", path, re.I):
        raise InvalidArgument(
            f"{path[:60]!r} is not a path such as m/44'/501'/0' or m/44h/501h/0h: "
            "with Ed25519 every step is hardened"
        )
    indexes = [int(index) for index in re.findall("[0-9]+", path)]
    if any(index >= HARDENED for index in indexes):
        raise InvalidArgument(f"a step of a path is 0 to {HARDENED - 1}")
    return indexes


def slip10_key(seed: bytes, indexes: list[int]) -> Ed25519PrivateKey:
    node = _hmac(b"ed25519 seed", seed)  # The key, then the chain code.
    for index in indexes:
        node = _hmac(node[32:], b"\0" + node[:32] + (HARDENED + index).to_bytes(4))
    return Ed25519PrivateKey.from_private_bytes(node[:32])


def parse_phrase(text: str) -> str:
    """The phrase in BIP-39's own form, from text in any case, separated or numbered in any way.

    Messages give a word's place and not the word, because they may end up in a log.
    """
    if len(text) > MAX_PHRASE:
        raise InvalidArgument(f"a wallet phrase has at most {MAX_PHRASE} characters")
    tokens = re.findall(
        r"[0-9]+|[^\s0-9!-/:-@\[-`{-~\ufeff]+", unicodedata.normalize("NFKD", text.lower())
    )
    words = [token for token in tokens if not token.isdecimal()]
    numbers = [int(token) for token in tokens if token.isdecimal()]
    if len(words) not in (12, 15, 18, 21, 24):
        raise InvalidArgument(f"a wallet phrase has 12, 15, 18, 21 or 24 words, not {len(words)}")
    if numbers:
        # A card in two columns reads 1, 7, 2, 8. In that order, 1 phrase in 16 would still pass.
        if sorted(numbers) != list(range(1, len(words) + 1)):
            raise InvalidArgument(f"the phrase's numbers are not 1 to {len(words)}, each once")
        words = [word for _, word in sorted(zip(numbers, words, strict=True))]
    phrase = " ".join(words)
    if Mnemonic("english").check(phrase):
        return phrase
    # The library's Russian and Turkish lists are not in the normal form that it checks against.
    languages = [
        Mnemonic(name, [unicodedata.normalize("NFKD", word) for word in Mnemonic(name).wordlist])
        for name in Mnemonic.list_languages()
    ]
    if any(language.check(phrase) for language in languages):
        return phrase
    unknown = min(
        ([n for n, word in enumerate(words, 1) if word not in each.wordlist] for each in languages),
        key=len,
    )
    if unknown:
        raise InvalidArgument(f"word {unknown[0]} of the phrase is not in BIP-39's list")
    raise InvalidArgument("the phrase's checksum is wrong: a word is mistaken or out of order")


def _hmac(key: bytes, data: bytes) -> bytes:
    mac = HMAC(key, SHA512())
    mac.update(data)
    return mac.finalize()
