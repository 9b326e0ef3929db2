"""`biokey sign` and `biokey verify`."""

import os
from collections.abc import Callable
from queue import SimpleQueue
from threading import Thread
from typing import BinaryIO

import click

from biokey.cli import options, streams
from biokey.cli.access import KeystoreAccess, keystore_options, unlock_options
from biokey.cli.pubkey import known_public_key, label_option
from biokey.errors import InvalidArgument
from biokey.integrations import ssh, sshsig

MAX_SIGNERS = 1024 * 1024  # Bytes.

_message_options = options.stack(
    click.argument("file", type=options.INPUT, help="of any size; - is standard input"),
    click.option(
        "-n", "--namespace", default="file", help="what the signature is for (default: file)"
    ),
    label_option,
)


@options.command()
@_message_options
@options.output("default: FILE.sig; - is standard output")
@unlock_options
def sign_command(
    access: KeystoreAccess, file: str, namespace: str, label: str, output: str | None, force: bool
) -> None:
    """Sign a file, in the SSH signature format.

    Others can check the signature with biokey verify --signer, or with ssh-keygen -Y verify.

    \b
    examples:
      biokey sign report.pdf
      biokey sign release.tar --label releases --namespace release
    """
    sshsig.encode_namespace(namespace)
    output = output or ("-" if file == "-" else file + ".sig")
    with (
        streams.open_input(file, buffered=False) as message,
        streams.open_output(output, force=force) as target,
    ):
        digest = _digest_meanwhile(message)
        with access.unlock(f"Sign {streams.describe(file)}") as unlocked:
            key = unlocked.keys.ed25519(label)
            unlocked.public_key("ed25519", label)  # Records it, for `verify`.
        target.write(sshsig.sign_digest(key, digest(), namespace).encode())
    if output != "-":
        access.done(f"Wrote the signature to {output!r}.")


@options.command()
@_message_options
@click.option("-s", "--signature", type=options.INPUT, help="default: FILE.sig")
@click.option(
    "--signer",
    multiple=True,
    type=options.INPUT,
    metavar="KEY",
    help="an SSH public key, or a file of them; needs no keystore (default: your own key)",
)
@keystore_options
def verify_command(
    access: KeystoreAccess,
    file: str,
    namespace: str,
    label: str,
    signature: str | None,
    signer: tuple[str, ...],
) -> None:
    """Check a file's signature.

    The exit status is 0 for a good signature and 1 for a bad one. No handwriting is needed.

    \b
    examples:
      biokey verify report.pdf
      biokey verify report.pdf --signer alice.pub
    """
    if file == "-" and signature in (None, "-"):
        raise InvalidArgument("to verify standard input, name a file with --signature")
    if signer:
        signers = {key for each in signer for key in _read_signers(each)}
    else:
        signers = {known_public_key(access.store, "ed25519", label)}
    with streams.open_input(file) as message:
        armored = _read_signature(signature or file + ".sig")
        public = sshsig.verify(armored, message, signers, namespace)
    streams.echo(f"Good signature by {ssh.fingerprint(ssh.blob(public))}")


def _read_signature(path: str) -> str:
    data = streams.read_input(path, sshsig.MAX_SIGNATURE, "a signature")
    # What follows the footer need not be text at all.
    signature, footer, _ = data.partition(sshsig.FOOTER.encode())
    return streams.decode_text(signature + footer, streams.describe(path))


def _read_signers(signer: str) -> list[bytes]:
    if not signer.lstrip().startswith("ssh-") or os.path.exists(signer):
        signer = streams.read_text(signer, MAX_SIGNERS, "a file of public keys")
    return ssh.parse_public_keys(signer)


def _digest_meanwhile(message: BinaryIO) -> Callable[[], bytes]:
    """Hash while the keystore unlocks. The thread is a daemon, so a failed match exits at once."""
    outcome: SimpleQueue[bytes | Exception] = SimpleQueue()

    def work() -> None:
        try:
            outcome.put(sshsig.digest(message))
        except Exception as error:
            outcome.put(error)

    def result() -> bytes:
        value = outcome.get()
        if isinstance(value, Exception):
            raise value
        return value

    Thread(target=work, daemon=True).start()
    return result
