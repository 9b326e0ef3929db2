"""`biokey encrypt` and `biokey decrypt`."""

import sys

import click

from biokey.cli import options, streams
from biokey.cli.access import KeystoreAccess, keystore_options, unlock_options
from biokey.cli.pubkey import known_public_key, label_option
from biokey.errors import InvalidArgument
from biokey.integrations import age, age_keys
from biokey.keystore.store import Keystore

MAX_RECIPIENTS_FILE = 1024 * 1024  # Bytes.

_file_options = options.stack(
    click.argument(
        "file", default="-", type=options.INPUT, help="of any size (default: standard input)"
    ),
    options.output(),
    label_option,
)


@options.command()
@_file_options
@click.option(
    "-r",
    "--recipient",
    multiple=True,
    metavar="KEY",
    help="an age1... or SSH public key; needs no keystore (default: your own key)",
)
@click.option(
    "-R",
    "--recipients-file",
    multiple=True,
    type=options.INPUT,
    help="a file of such keys, one a line",
)
@click.option("-a", "--armor", is_flag=True, help="write text, not binary")
@keystore_options
def encrypt_command(
    access: KeystoreAccess,
    file: str,
    output: str | None,
    force: bool,
    label: str,
    recipient: tuple[str, ...],
    recipients_file: tuple[str, ...],
    armor: bool,
) -> None:
    """Encrypt a file, in the age format.

    If you name recipients, only they can decrypt. Encrypting takes no handwriting, but a new
    --label takes it once beforehand: biokey pubkey --format age --label LABEL

    \b
    examples:
      biokey encrypt notes.txt -o notes.age
      tar c photos | biokey encrypt > photos.tar.age
      biokey encrypt notes.txt --armor -R alice.pub -r "$(biokey pubkey --format age)"
    """
    if output in (None, "-") and sys.stdout.isatty() and not armor:
        raise InvalidArgument("the output is binary: name a file with -o, or use --armor")
    recipients = [text.strip() for text in recipient]
    for path in recipients_file:
        text = streams.read_text(path, MAX_RECIPIENTS_FILE, "a file of recipients")
        lines = (line.strip() for line in text.splitlines())
        recipients += [line for line in lines if line and not line.startswith("#")]
    if not recipient and not recipients_file:
        recipients = [age_keys.recipient(known_public_key(access.store, "x25519", label))]
    with streams.open_input(file) as source, streams.open_output(output, force=force) as target:
        age.encrypt(source, target, recipients, armor=armor)


@options.command()
@_file_options
@unlock_options
def decrypt_command(
    access: KeystoreAccess, file: str, output: str | None, force: bool, label: str
) -> None:
    """Decrypt a file.

    It opens any age file sent to your age or SSH public key, under any recorded label and any
    earlier root. With -o, the file appears only once all of it is authenticated. On standard
    output, a damaged file stops part way.

    \b
    examples:
      biokey decrypt notes.age -o notes.txt
      biokey decrypt photos.tar.age | tar x
    """
    with streams.open_input(file) as source, streams.open_output(output, force=force) as target:
        ciphertext = age.Ciphertext(source)
        with access.unlock(f"Decrypt {streams.describe(file)}") as unlocked:
            roots = [unlocked.keys, *unlocked.earlier_keys.values()]
        labels = labels_to_try(access.store, label)
        keys = (key for root in roots for n in labels for key in (root.x25519(n), root.ed25519(n)))
        ciphertext.decrypt(target, *keys)
    access.outcome = f"Decrypted {streams.describe(file)}."


def labels_to_try(store: Keystore, first: str) -> list[str]:
    """An age file does not name its recipients, so every recorded label is tried."""
    return list(dict.fromkeys([first, *(label for _, label in store.public_keys)]))
