"""The table of chains, and the paths to their keys."""

import re
from typing import Any, NamedTuple

from biokey.errors import InvalidArgument, import_extra

HARDENED = 2**31  # BIP-32 adds this to the index of a hardened step.
NO_PATH = "none"  # solana-keygen's key, which is the seed's first half.


class Chain(NamedTuple):
    title: str
    path: str  # With a place for the account's number.
    module: str  # It has `derive(chain, seed, path)` and `sign(chain, key, message)`.


CHAINS = {
    "solana": Chain("Solana", "m/44'/501'/{}'/0'", "ed25519"),
    "stellar": Chain("Stellar", "m/44'/148'/{}'", "ed25519"),
    "ethereum": Chain("Ethereum", "m/44'/60'/0'/0/{}", "ethereum"),
    "bitcoin": Chain("Bitcoin", "m/84'/0'/{}'/0/0", "bitcoin"),
    "bitcoin-testnet": Chain("Bitcoin testnet or signet", "m/84'/1'/{}'/0/0", "bitcoin"),
    "bitcoin-regtest": Chain("Bitcoin regtest", "m/84'/1'/{}'/0/0", "bitcoin"),
}
BITCOIN_CHAINS = tuple(name for name, chain in CHAINS.items() if chain.module == "bitcoin")


def load(chain: str, module: str | None = None) -> Any:
    """A chain's module, or another that needs its libraries. They are extras, and slow to load."""
    extra = CHAINS[chain].module
    return import_extra(f"biokey.integrations.wallet.{module or extra}", CHAINS[chain].title, extra)


def account_path(chain: str, number: int = 0, path: str | None = None) -> str:
    """The usual path of an account, or else `path`, checked and in one spelling."""
    if not isinstance(chain, str) or chain not in CHAINS:
        raise InvalidArgument(f"the chains are {', '.join(CHAINS)}, not {chain!r}")
    if not isinstance(number, int) or not 0 <= number < HARDENED:
        raise InvalidArgument(f"an account's number is an int from 0 to {HARDENED - 1}")
    if path is None:
        return CHAINS[chain].path.format(int(number))
    path = re.sub("[h\u2019]", "'", str(path).strip().lower())
    if (chain, path) == ("solana", NO_PATH):
        return path
    if not re.fullmatch(r"m(/[0-9]{1,10}'?){0,255}", path):
        example = CHAINS[chain].path.format(0).replace("'", "h")
        raise InvalidArgument(f"{path[:60]!r} is not a path such as {example}")
    if any(int(index) >= HARDENED for index in re.findall("[0-9]+", path)):
        raise InvalidArgument(f"a step of a path is 0 to {HARDENED - 1}")
    steps = indexes(path)
    if CHAINS[chain].module == "ed25519" and any(step < HARDENED for step in steps):
        raise InvalidArgument("with Ed25519 every step of a path is hardened, as in m/44h/501h/0h")
    if chain in BITCOIN_CHAINS and bip84_place(chain, steps) is None:
        # No other wallet would look for this kind of address anywhere else.
        raise InvalidArgument(f"a path here is BIP-84's, such as {CHAINS[chain].path.format(0)}")
    return path_text(steps)


def bitcoin_path(chain: str, account: int, change: bool, index: int) -> str:
    start = account_path(chain, account).removesuffix("/0/0")
    return account_path(chain, path=f"{start}/{int(change)}/{index}")


def bip84_place(chain: str, steps: list[int]) -> tuple[int, int, int] | None:
    """The account, the branch (1 for change) and the index, if the path is BIP-84's."""
    if len(steps) != 5 or steps[:2] != indexes(CHAINS[chain].path.format(0))[:2]:
        return None
    account, branch, index = steps[2] - HARDENED, steps[3], steps[4]
    return (account, branch, index) if account >= 0 and branch < 2 and index < HARDENED else None


def indexes(path: str) -> list[int]:
    return [int(index) + HARDENED * bool(mark) for index, mark in re.findall(r"(\d+)('?)", path)]


def path_text(steps: list[int]) -> str:
    return "m" + "".join(f"/{step % HARDENED}" + "'" * (step >= HARDENED) for step in steps)


def amount(units: int, decimals: int, currency: str) -> str:
    """An exact decimal amount, from a count of the currency's smallest unit."""
    whole, fraction = divmod(units, 10**decimals)
    return f"{whole}.{fraction:0{decimals}}".rstrip("0").rstrip(".") + f" {currency}"


def message_fact(message: bytes) -> tuple[str, str]:
    """A message as text if it is text, and otherwise as what it is: bytes that say nothing."""
    text = message.decode(errors="replace")
    if "\ufffd" not in text and not re.search(r"[\x00-\x08\x0e-\x1f]", text):
        return "Message", text or "(empty)"
    return "Data", f"{len(message):,} bytes that cannot be decoded: {message.hex()}"
