"""`biokey ssh-add`."""

from argparse import ArgumentParser, Namespace

from biokey.cli import common
from biokey.cli.pubkey import add_label_option
from biokey.integrations import ssh, ssh_agent
from biokey.keystore.format import DEFAULT_LABEL


def configure_ssh_add(parser: ArgumentParser) -> None:
    parser.add_argument(
        "-t", "--lifetime", metavar="TIME", help="have the agent forget the key after 600, 10m, 1h"
    )
    parser.add_argument(
        "-c", "--confirm", action="store_true", help="have the agent ask before each use"
    )
    add_label_option(parser)
    common.add_unlock_options(parser)
    parser.epilog = """\
The key goes straight to the agent at SSH_AUTH_SOCK, and is never written to disk.

examples:
  biokey ssh-add -t 1h
  biokey pubkey | ssh-add -d -    (take it out again)"""


def run_ssh_add(args: Namespace) -> None:
    lifetime = None if args.lifetime is None else ssh_agent.parse_lifetime(args.lifetime)
    ssh_agent.connect().close()  # Without an agent, the handwriting would be wasted.
    with common.unlock(args, f"Load the key {args.label!r} into ssh-agent") as unlocked:
        key = unlocked.keys.ed25519(args.label)
    comment = "biokey" if args.label == DEFAULT_LABEL else f"biokey {args.label!r}"
    ssh_agent.add_key(key, comment=comment, lifetime=lifetime, confirm=args.confirm)
    fingerprint = ssh.fingerprint(ssh.blob(key.public_key().public_bytes_raw()))
    until = f"for {lifetime} seconds" if lifetime else "until it stops (-t sets a limit)"
    common.say(f"Added {fingerprint} to ssh-agent {until}.")
