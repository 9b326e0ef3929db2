"""`age-plugin-biokey`, the program that age starts. It reaches the user only through age."""

import sys
from functools import cached_property

from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from biokey.cli import streams, terminal
from biokey.cli.access import Access
from biokey.cli.main import INTERRUPTED, tune_process
from biokey.errors import BiokeyError
from biokey.extractor.keys import Keys
from biokey.integrations import age_keys
from biokey.integrations.age_plugin import Client, serve
from biokey.keystore.format import DEFAULT_LABEL
from biokey.keystore.store import Keystore

USAGE = """\
usage: age-plugin-biokey is started by age, which finds it on PATH.

Senders need only your ordinary recipient, from: biokey pubkey --format age
To decrypt:
  age -d -j biokey FILE
or, for tools that want an identity file (it holds no secret):
  biokey pubkey --format age-identity > identity.txt
  age -d -i identity.txt FILE

BIOKEY_KEYSTORE, BIOKEY_DEVICE_SECRET, BIOKEY_INK and BIOKEY_PASSPHRASE_FILE apply."""


def main() -> int:
    arguments = sys.argv[1:]
    if arguments in (["-h"], ["--help"]):
        print(USAGE)
        return 0
    if arguments not in (["--age-plugin=identity-v1"], ["--age-plugin=recipient-v1"]):
        terminal.say(USAGE)
        return 2
    tune_process()
    client = Client(sys.stdin.buffer, sys.stdout.buffer)
    session = _Session(client)
    try:
        serve(arguments[0].partition("=")[2], client, session.public_key, session.private_key)
    except KeyboardInterrupt:  # Also how age ends a plugin that it is done with.
        return INTERRUPTED
    except (BiokeyError, OSError) as error:
        terminal.say(f"age-plugin-biokey: {error}")
        return 2
    return 0


class _Session:
    """However many files and identities age sends, the user writes once."""

    def __init__(self, client: Client) -> None:
        self._client = client

    def public_key(self, identity: str) -> bytes:
        public, label = age_keys.parse_plugin_identity(identity) or (None, DEFAULT_LABEL)
        # A keystore rebuilt from its phrase has recorded no labels, so that takes the handwriting.
        own = self._store.public_key("x25519", label)
        own = own or self._keys.x25519(label).public_key().public_bytes_raw()
        if public not in (None, own):
            raise BiokeyError(f"the identity is not from the keystore {self._store.path!r}")
        return own

    def private_key(self, identity: str) -> X25519PrivateKey:
        _, label = age_keys.parse_plugin_identity(identity) or (None, DEFAULT_LABEL)
        return self._keys.x25519(label)

    @cached_property
    def _store(self) -> Keystore:
        return Keystore()

    @cached_property
    def _keys(self) -> Keys:
        with (
            Access(ask=self._ask, announce=self._announce) as access,
            access.unlock("Decrypt a file for age") as unlocked,
        ):
            return unlocked.keys

    def _ask(self, prompt: str) -> str:
        answer = self._client.ask("request-secret", f"biokey {prompt.strip().lower()}".encode())
        if answer is None:
            raise BiokeyError("age could not ask for the passphrase: set BIOKEY_PASSPHRASE_FILE")
        return streams.decode_text(answer, "the passphrase")

    def _announce(self, message: str) -> None:
        self._client.ask("msg", message.encode())
