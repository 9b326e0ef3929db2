"""`biokey ssh-add`."""

import click

from biokey.cli import options
from biokey.cli.access import Access, unlock_options
from biokey.cli.pubkey import label_option
from biokey.integrations import ssh, ssh_agent
from biokey.keystore.format import DEFAULT_LABEL


@options.command()
@click.option(
    "-t", "--lifetime", metavar="TIME", help="have the agent forget the key after 600, 10m, 1h"
)
@click.option("-c", "--confirm", is_flag=True, help="have the agent ask before each use")
@label_option
@unlock_options
def ssh_add_command(access: Access, lifetime: str | None, confirm: bool, label: str) -> None:
    """Load your key into ssh-agent.

    The key goes straight to the agent at SSH_AUTH_SOCK, and is never written to disk.

    \b
    examples:
      biokey ssh-add -t 1h
      biokey pubkey | ssh-add -d -    (take it out again)
    """
    seconds = None if lifetime is None else ssh_agent.parse_lifetime(lifetime)
    ssh_agent.connect().close()  # Without an agent, the handwriting would be wasted.
    with access.unlock(f"Load the key {label!r} into ssh-agent") as unlocked:
        key = unlocked.keys.ed25519(label)
    comment = "biokey" if label == DEFAULT_LABEL else f"biokey {label!r}"
    ssh_agent.add_key(key, comment=comment, lifetime=seconds, confirm=confirm)
    fingerprint = ssh.fingerprint(ssh.blob(key.public_key().public_bytes_raw()))
    until = f"for {seconds} seconds" if seconds else "until it stops (-t sets a limit)"
    access.done(f"Added {fingerprint} to ssh-agent {until}.")
