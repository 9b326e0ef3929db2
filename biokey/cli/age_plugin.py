"""`age-plugin-biokey`, the program that age starts. It reaches the user only through age."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from biokey.cli import pipes, streams, terminal
from biokey.cli.access import KeystoreAccess
from biokey.cli.encrypt import labels_to_try
from biokey.cli.hints import explained
from biokey.cli.main import INTERRUPTED, tune_process
from biokey.cli.pubkey import obtain_public_key
from biokey.errors import BiokeyError
from biokey.extractor.keys import Keys
from biokey.integrations.age_keys import PluginIdentity
from biokey.integrations.age_plugin import Client, serve
from biokey.keystore.changes import OLD_PHRASE
from biokey.keystore.format import DEFAULT_LABEL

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
    pipes.mend_standard_streams()
    arguments = sys.argv[1:]
    if arguments in (["-h"], ["--help"]):
        streams.echo(USAGE)
        return 0
    if arguments not in (["--age-plugin=identity-v1"], ["--age-plugin=recipient-v1"]):
        terminal.say(USAGE)
        return 2
    tune_process()
    client = Client(sys.stdin.buffer, sys.stdout.buffer, explained)
    try:
        serve(arguments[0].partition("=")[2], client, _KeystoreKeys(client))
    except KeyboardInterrupt:  # Also how age ends a plugin that it is done with.
        return INTERRUPTED
    except (BiokeyError, OSError) as error:
        terminal.say(f"age-plugin-biokey: {error}")
        return 2
    return 0


class _KeystoreKeys:
    """However many files and identities age sends, the user is asked to write once."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._access = KeystoreAccess(ask=self._ask, announce=self._announce)
        self._asked = False
        self._roots: list[Keys] = []  # The present one first.

    def public_key(self, identity: PluginIdentity | None) -> bytes:
        label = identity.label if identity else DEFAULT_LABEL
        with self._access:
            public = obtain_public_key(self._access, "x25519", label)
        if identity and identity.public != public:
            raise self._foreign()
        return public

    @contextmanager
    def private_keys(self, identity: PluginIdentity | None) -> Iterator[list[X25519PrivateKey]]:
        store, label = self._access.store, identity.label if identity else DEFAULT_LABEL
        if identity and self._rules_out(identity):
            raise self._foreign()
        with self._access:
            if not self._asked:
                self._asked = True
                with self._access.unlock("Decrypt a file for age") as unlocked:
                    self._roots = [unlocked.keys, *unlocked.earlier_keys.values()]
            if not self._roots:
                raise BiokeyError("the keystore is still locked")
            labels = labels_to_try(store, label)
            yield [root.x25519(each) for root in self._roots for each in labels]
            self._access.outcome = "age has the key to the file."

    def _rules_out(self, identity: PluginIdentity) -> bool:
        """Whether the locked keystore can tell that the identity is another's.

        It cannot for an earlier root's keys, or for a label that it has not recorded.
        """
        store = self._access.store
        recorded = store.public_key("x25519", identity.label) if store.proven else None
        if recorded in (None, identity.public):
            return False
        return not any(name.startswith(OLD_PHRASE) for name in store.secret_names)

    def _foreign(self) -> BiokeyError:
        return BiokeyError(f"the identity is not from the keystore {self._access.store.path!r}")

    def _ask(self, prompt: str) -> str:
        answer = self._client.ask("request-secret", f"biokey {prompt.strip().lower()}".encode())
        if answer is None:
            raise BiokeyError("age could not ask for the passphrase: set BIOKEY_PASSPHRASE_FILE")
        return streams.decode_text(answer, "the passphrase")

    def _announce(self, message: str) -> None:
        self._client.ask("msg", message.encode())
