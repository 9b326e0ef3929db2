"""`biokey wallet`."""

import sys
from argparse import SUPPRESS, ArgumentParser, Namespace
from collections.abc import Callable

from biokey.cli import common, streams
from biokey.errors import InvalidArgument
from biokey.integrations.wallet import CHAINS, MAX_PHRASE, Account, Wallet, account_path
from biokey.keystore.contents import clean_name

MAX_COUNT = 1000
MAX_MESSAGE = 1024 * 1024  # Bytes. A Solana transaction has at most 1,232.


def configure_wallet(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(title="actions", metavar="ACTION")

    def add(name: str, run: Callable[[Namespace], None], summary: str) -> ArgumentParser:
        # An action sets no defaults, which would undo the options given in front of it.
        action = actions.add_parser(
            name, help=summary, description=summary, argument_default=SUPPRESS
        )
        action.set_defaults(run=run)
        _add_wallet_options(action)
        return action

    address = add("address", _address, "print addresses with their paths (the default)")
    _add_wallet_options(parser)
    for each in (parser, address):
        _add_account_options(each)
        each.add_argument("--count", type=int, metavar="N", help="list N accounts in a row")

    sign = add("sign", _sign, "sign a Solana message or a Stellar transaction's hash, unread")
    sign.add_argument("file", metavar="FILE", help="the exact bytes; - is standard input")
    _add_account_options(sign)

    phrase = add("phrase", _phrase, "show the BIP-39 phrase, which any other wallet can load")
    phrase.add_argument("-o", "--output", metavar="FILE", help="write it to a new private file")

    imported = add("import", _import, "store an existing BIP-39 phrase under --name")
    imported.add_argument(
        "file", metavar="FILE", nargs="?", default=None, help="default: ask, or standard input"
    )
    imported.add_argument(
        "--bip39-passphrase-file", metavar="FILE", help="the wallet's own passphrase, if it has one"
    )
    parser.set_defaults(run=_address, count=1, output=None, bip39_passphrase_file=None)
    parser.epilog = """\
The wallet's phrase is not the keystore's recovery phrase, and opens nothing but the wallet.

examples:
  biokey wallet
  biokey wallet address --chain stellar --count 5
  biokey wallet sign message.bin --chain solana
  biokey wallet phrase
  biokey wallet import --name savings"""


def run_wallet(args: Namespace) -> None:
    args.run(args)


def _add_wallet_options(parser: ArgumentParser) -> None:
    parser.add_argument("--name", help="an imported wallet (default: the one your keys derive)")
    common.add_unlock_options(parser)


def _add_account_options(parser: ArgumentParser) -> None:
    parser.add_argument("--chain", choices=CHAINS, type=str.lower)
    parser.add_argument("--account", type=int, metavar="N", help="default: 0")
    parser.add_argument("--path", help="in place of --account, a path such as m/44h/501h/0h")


def _accounts(args: Namespace, reason: str) -> list[Account]:
    if not 1 <= args.count <= MAX_COUNT:
        raise InvalidArgument(f"--count is 1 to {MAX_COUNT}")
    if args.path is not None and (args.account is not None or args.count > 1 or not args.chain):
        raise InvalidArgument("--path needs --chain, and takes the place of --account and --count")
    wanted = [
        (chain, (args.account or 0) + step)
        for chain in ([args.chain] if args.chain else CHAINS)
        for step in range(args.count)
    ]
    for chain, number in wanted:
        account_path(chain, number, args.path)  # Find a mistake before the handwriting.
    wallet = _open(args, reason)
    return [wallet.account(chain, number, path=args.path) for chain, number in wanted]


def _address(args: Namespace) -> None:
    for account in _accounts(args, "Show the wallet's addresses"):
        print(f"{account.chain:8} {account.path:18} {account.address}")


def _sign(args: Namespace) -> None:
    if not args.chain or args.count != 1:
        raise InvalidArgument("one account signs: give --chain, and no --count")
    message = streams.read_input(args.file, MAX_MESSAGE, "a wallet's message")
    [account] = _accounts(args, f"Sign {streams.describe(args.file)} for {args.chain.title()}")
    common.say(f"Signed by {account.address} at {account.path}.")
    print(account.sign(message))


def _phrase(args: Namespace) -> None:
    if args.output in (None, "-") and not sys.stdout.isatty():
        raise InvalidArgument("the phrase goes only to a terminal, or to a new file named with -o")
    with streams.open_output(args.output or "-") as target:
        wallet = _open(args, "Reveal the wallet's phrase")
        target.write(f"{wallet.phrase}\n".encode())
    common.say("Whoever has this phrase can spend from the wallet, without your handwriting.")
    if wallet.passphrase:
        common.say("This wallet also needs the BIP-39 passphrase that it was imported with.")


def _import(args: Namespace) -> None:
    if not args.name:
        raise InvalidArgument("an imported wallet needs a --name")
    store = common.open_keystore(args)
    if _secret_name(args) in store.secret_names:
        raise InvalidArgument(f"a wallet named {args.name!r} exists already")
    if args.file:
        phrase = streams.read_text(args.file, MAX_PHRASE, "a wallet phrase")
    else:
        phrase = common.decode_text(common.read_hidden("Wallet phrase: ", MAX_PHRASE), "the phrase")
    path = args.bip39_passphrase_file
    wallet = Wallet(phrase, common.read_passphrase(path) if path else "")
    with common.unlock(args, f"Store the wallet {args.name!r}", store) as unlocked:
        unlocked.put_secret(_secret_name(args), wallet.dumps())
    common.backup_notice(store)


def _open(args: Namespace, reason: str) -> Wallet:
    store = common.open_keystore(args)
    if args.name is not None and _secret_name(args) not in store.secret_names:
        raise InvalidArgument(f"no wallet is named {args.name!r}: see biokey secret list")
    with common.unlock(args, reason, store) as unlocked:
        if args.name is None:
            return Wallet.from_keys(unlocked.keys)
        return Wallet.loads(unlocked.get_secret(_secret_name(args)))


def _secret_name(args: Namespace) -> str:
    return clean_name(f"wallet/{args.name}", "wallet's name")
