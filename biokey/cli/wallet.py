"""`biokey wallet`."""

import sys
from dataclasses import dataclass

import click

from biokey.cli import options, streams
from biokey.cli.access import Access, backup_notice, unlock_options
from biokey.cli.terminal import say
from biokey.errors import InvalidArgument
from biokey.extractor.primitives import clean_name
from biokey.integrations.wallet import CHAINS, MAX_PHRASE, Account, Wallet, account_path

MAX_COUNT = 1000
MAX_MESSAGE = 1024 * 1024  # Bytes. A Solana transaction has at most 1,232.


@dataclass
class Choice:
    """Which accounts the options ask for."""

    chain: str | None
    account: int | None
    path: str | None

    def accounts(
        self, access: Access, name: str | None, reason: str, count: int = 1
    ) -> list[Account]:
        if self.path is not None and (self.account is not None or count > 1 or not self.chain):
            raise InvalidArgument(
                "--path needs --chain, and takes the place of --account and --count"
            )
        wanted = [
            (chain, (self.account or 0) + step)
            for chain in ([self.chain] if self.chain else CHAINS)
            for step in range(count)
        ]
        for chain, number in wanted:
            account_path(chain, number, self.path)  # Find a mistake before the handwriting.
        wallet = _open(access, name, reason)
        return [wallet.account(chain, number, path=self.path) for chain, number in wanted]


_account_options = options.bundle(
    "choice",
    Choice,
    click.option("--chain", type=click.Choice(CHAINS, case_sensitive=False), help="which chain"),
    click.option("--account", type=int, metavar="N", help="default: 0"),
    click.option("--path", help="in place of --account, a path such as m/44h/501h/0h"),
)
_wallet_options = options.stack(
    click.option("--name", help="an imported wallet (default: the one your keys derive)"),
    unlock_options,
)


@options.group(default="address")
def wallet_command() -> None:
    """Wallet phrase, addresses and signatures.

    The wallet's phrase is not the keystore's recovery phrase, and opens nothing but the wallet.

    \b
    examples:
      biokey wallet
      biokey wallet address --chain stellar --count 5
      biokey wallet sign message.bin --chain solana
      biokey wallet phrase
      biokey wallet import --name savings
    """


@wallet_command.command("address")
@_account_options
@click.option("--count", default=1, metavar="N", help="list N accounts in a row")
@_wallet_options
def address(access: Access, name: str | None, choice: Choice, count: int) -> None:
    """Print addresses with their paths (the default)."""
    if not 1 <= count <= MAX_COUNT:
        raise InvalidArgument(f"--count is 1 to {MAX_COUNT}")
    for account in choice.accounts(access, name, "Show the wallet's addresses", count):
        streams.echo(f"{account.chain:8} {account.path:18} {account.address}")


@wallet_command.command("sign")
@click.argument("file", type=options.INPUT, help="the exact bytes; - is standard input")
@_account_options
@_wallet_options
def sign(access: Access, name: str | None, choice: Choice, file: str) -> None:
    """Sign a Solana message or a Stellar transaction's hash, unread."""
    if not choice.chain:
        raise InvalidArgument("one account signs: give --chain")
    message = streams.read_input(file, MAX_MESSAGE, "a wallet's message")
    reason = f"Sign {streams.describe(file)} for {choice.chain.title()}"
    [account] = choice.accounts(access, name, reason)
    streams.echo(account.sign(message))
    access.done(f"Signed by {account.address} at {account.path}.")


@wallet_command.command("phrase")
@options.output("write it to a new private file")
@_wallet_options
def phrase(access: Access, name: str | None, output: str | None, force: bool) -> None:
    """Show the BIP-39 phrase, which any other wallet can load."""
    if output in (None, "-") and not sys.stdout.isatty():
        raise InvalidArgument("the phrase goes only to a terminal, or to a new file named with -o")
    wallet = _open(access, name, "Reveal the wallet's phrase")
    streams.write_output(output, f"{wallet.phrase}\n", force=force)
    say("Whoever has this phrase can spend from the wallet, without your handwriting.")
    if wallet.passphrase:
        say("This wallet also needs the BIP-39 passphrase that it was imported with.")


@wallet_command.command("import")
@click.argument("file", required=False, type=options.INPUT, help="default: ask, or standard input")
@click.option(
    "--bip39-passphrase-file", type=options.INPUT, help="the wallet's own passphrase, if it has one"
)
@_wallet_options
def import_wallet(
    access: Access, name: str | None, file: str | None, bip39_passphrase_file: str | None
) -> None:
    """Store an existing BIP-39 phrase under --name."""
    if not name:
        raise InvalidArgument("an imported wallet needs a --name")
    if _secret_name(name) in access.store.secret_names:
        raise InvalidArgument(f"a wallet named {name!r} exists already")
    words = streams.read_secret(file, "Wallet phrase: ", MAX_PHRASE, "a wallet phrase")
    passphrase = streams.read_passphrase(bip39_passphrase_file) if bip39_passphrase_file else ""
    wallet = Wallet(streams.decode_text(words, "the phrase"), passphrase)
    with access.unlock(f"Store the wallet {name!r}") as unlocked:
        unlocked.put_secret(_secret_name(name), wallet.dumps())
    backup_notice(access.store)


def _open(access: Access, name: str | None, reason: str) -> Wallet:
    if name is not None and _secret_name(name) not in access.store.secret_names:
        raise InvalidArgument(f"no wallet is named {name!r}: see biokey secret list")
    with access.unlock(reason) as unlocked:
        if name is None:
            return Wallet.from_keys(unlocked.keys)
        return Wallet.loads(unlocked.get_secret(_secret_name(name)))


def _secret_name(name: str) -> str:
    return clean_name(f"wallet/{name}", "wallet's name")
