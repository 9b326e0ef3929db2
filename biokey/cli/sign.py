"""`biokey sign` and `biokey verify`."""

import os
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from threading import Thread
from typing import BinaryIO

from biokey.cli import common, streams
from biokey.cli.pubkey import add_label_option, known_public_key, record_public_key
from biokey.errors import BiokeyError, InvalidArgument
from biokey.integrations import ssh, sshsig

MAX_SIGNERS = 1024 * 1024  # Bytes.


def configure_sign(parser: ArgumentParser) -> None:
    _add_shared_options(parser)
    parser.add_argument(
        "-o", "--output", metavar="FILE", help="default: FILE.sig; - is standard output"
    )
    parser.add_argument(
        "--force", action="store_true", help="replace an output that is not your own signature"
    )
    common.add_unlock_options(parser)
    parser.epilog = """\
Others can check the signature with biokey verify --signer, or with ssh-keygen -Y verify.

examples:
  biokey sign report.pdf
  biokey sign release.tar --label releases --namespace release"""


def run_sign(args: Namespace) -> None:
    sshsig.encode_namespace(args.namespace)
    output = args.output or ("-" if args.file == "-" else args.file + ".sig")
    store = common.open_keystore(args)
    replace = args.force or _is_signature_by(output, store.public_key("ed25519", args.label))
    # Unbuffered, because a thread left holding a buffer's lock would abort the interpreter's exit.
    with (
        open(0 if args.file == "-" else args.file, "rb", buffering=0) as message,
        streams.open_output(output, replace=replace, source=args.file) as target,
    ):
        digest = _digest_meanwhile(message)
        with common.unlock(args, f"Sign {streams.describe(args.file)}", store) as unlocked:
            key = unlocked.keys.ed25519(args.label)
            record_public_key(unlocked, "ed25519", args.label)
        target.write(sshsig.sign_digest(key, digest(), args.namespace).encode())
    if output != "-":
        common.say(f"Wrote the signature to {output!r}.")


def configure_verify(parser: ArgumentParser) -> None:
    _add_shared_options(parser)
    parser.add_argument("-s", "--signature", metavar="FILE", help="default: FILE.sig")
    parser.add_argument(
        "--signer",
        metavar="KEY",
        action="append",
        help="an SSH public key, or a file of them; needs no keystore (default: your own key)",
    )
    common.add_keystore_options(parser)
    parser.epilog = """\
The exit status is 0 for a good signature and 1 for a bad one. No handwriting is needed.

examples:
  biokey verify report.pdf
  biokey verify report.pdf --signer alice.pub"""


def run_verify(args: Namespace) -> None:
    if args.file == "-" and args.signature in (None, "-"):
        raise InvalidArgument("to verify standard input, name a file with --signature")
    if args.signer:
        signers = {key for signer in args.signer for key in _read_signers(signer)}
    else:
        signers = {known_public_key(common.open_keystore(args), "ed25519", args.label)}
    with streams.open_input(args.file) as message:
        armored = _read_signature(args.signature or args.file + ".sig")
        public = sshsig.verify(armored, message, signers, args.namespace)
    print(f"Good signature by {ssh.fingerprint(ssh.blob(public))}")


def _add_shared_options(parser: ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="of any size; - is standard input")
    parser.add_argument(
        "-n", "--namespace", default="file", help="what the signature is for (default: file)"
    )
    add_label_option(parser)


def _read_signature(path: str) -> str:
    return streams.read_text(path, sshsig.MAX_SIGNATURE, "a signature")


def _read_signers(signer: str) -> list[bytes]:
    if not signer.lstrip().startswith("ssh-") or os.path.exists(signer):
        signer = streams.read_text(signer, MAX_SIGNERS, "a file of public keys")
    return ssh.parse_public_keys(signer)


def _is_signature_by(path: str, public: bytes | None) -> bool:
    """One's own earlier signature may be replaced. Someone else's could not be made again."""
    if public and path != "-" and os.path.isfile(path):
        with suppress(BiokeyError):
            return sshsig.parse(_read_signature(path)).signer == ssh.blob(public)
    return False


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
