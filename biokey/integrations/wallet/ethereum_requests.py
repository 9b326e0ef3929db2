"""What an Ethereum key is asked to sign: a transaction, a message or typed data.

Each is brought to one exact form first. That form is both shown and signed, so they cannot differ.
"""

import re
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from eth_account.messages import SignableMessage, encode_defunct, encode_typed_data
from eth_account.signers.local import LocalAccount
from eth_utils.address import is_checksum_address, to_checksum_address
from eth_utils.exceptions import ValidationError

from biokey.errors import InvalidArgument
from biokey.integrations.wallet.chains import amount, message_fact
from biokey.text import Facts
from biokey.untrusted import load_json

# Chains whose coin is ether, by their EIP-155 numbers.
_ETHER_CHAINS = {
    1: "Ethereum mainnet",
    10: "OP Mainnet",
    8453: "Base",
    42161: "Arbitrum One",
    11155111: "Sepolia testnet",
}
_OTHER_NAMES = {"gasLimit": "gas", "input": "data"}  # As ethers.js and JSON-RPC have them.
_PRICES = {0: ("gasPrice",), 1: ("gasPrice",), 2: ("maxFeePerGas", "maxPriorityFeePerGas")}
# ERC-20's calls by selector: the name, and the addresses that come before the amount.
_TOKEN_CALLS = {
    "a9059cbb": ("transfer", ("recipient",)),
    "095ea7b3": ("approve", ("spender",)),
    "23b872dd": ("transferFrom", ("owner", "recipient")),
}
_WORD = 32  # Bytes in each argument of a call.
# EIP-712's fields of a domain, in the order in which they are hashed.
_DOMAIN = {
    "name": "string",
    "version": "string",
    "chainId": "uint256",
    "verifyingContract": "address",
    "salt": "bytes32",
}
_MAX_VALUES = 1900  # Of typed data. The pad shows 2,000 facts.
_MAX_FIELDS = 500  # In all its types together, which are hashed again for each struct.
# Without its 0x, only hex as long as an address is unlikely to be a word or a number.
_HEX = re.compile("0x[0-9a-f]+|[0-9a-f]{40,}", re.I)


class UnclearRequest(InvalidArgument):
    """A file could be signed in two ways, and its kind was not stated."""


class Request(NamedTuple):
    kind: str
    facts: Facts
    signed_by: Callable[[LocalAccount], Any]  # Gives eth-account's signed transaction or message.

    def sign(self, key: LocalAccount) -> str:
        """The signed transaction, ready to be sent, or the signature, in hex."""
        signed = self.signed_by(key)
        return str(
            (signed.raw_transaction if self.kind == "transaction" else signed.signature).to_0x_hex()
        )


def read_request(data: bytes, kind: str | None = None) -> Request:
    """What a file asks for. Unless `kind` is given, JSON is a transaction or typed data."""
    text = data.decode("utf-8-sig", errors="replace").strip()
    if kind == "hex-message":
        return message(_bytes(f"0x{text.lower().removeprefix('0x')}", "the message"))
    if kind is None and (_HEX.fullmatch(text) or data.startswith((BOM_UTF16_LE, BOM_UTF16_BE))):
        raise UnclearRequest(
            "a transaction is given as JSON in UTF-8, and hex or UTF-16 may be meant as text or "
            "as the bytes that it stands for: state its kind"
        )
    if kind == "message" or (kind is None and not text.startswith("{")):
        return message(data)
    try:
        document = load_json(text, object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError):
        raise InvalidArgument("the JSON is malformed, or names a field twice") from None
    typed = kind == "typed-data" or (kind is None and "types" in document)
    return typed_data(document) if typed else transaction(document)


def message(data: bytes) -> Request:
    """An EIP-191 message, as `personal_sign` signs it."""
    return signable(encode_defunct(data))


def signable(encoded: SignableMessage) -> Request:
    fact = message_fact(encoded.body)
    # Only a personal message is still there to be read. The other versions hold hashes.
    if encoded != encode_defunct(encoded.body):
        fact = (
            "Data",
            f"a hash that cannot be decoded: {bytes(encoded.header + encoded.body).hex()}",
        )
    facts = [("Chain", "Ethereum, and every chain that uses its keys"), fact]
    return Request("message", facts, lambda key: key.sign_message(encoded))


def transaction(given: Mapping[str, Any]) -> Request:
    """A legacy (EIP-155), EIP-2930 or EIP-1559 transaction, by its JSON-RPC fields."""
    tx = _exact_transaction(given)
    coin = "ETH" if tx["chainId"] in _ETHER_CHAINS else "of the chain's coin"
    price = tx[_PRICES[tx.get("type", 0)][0]]
    fee = f"{amount(tx['gas'] * price, 18, coin)} ({tx['gas']:,} gas at {amount(price, 9, 'gwei')})"
    facts = [
        ("Chain", _chain_name(tx["chainId"])),
        ("To", tx.get("to", "a new contract")),
        ("Amount", amount(tx["value"], 18, coin)),
        ("Fee", f"at most {fee}"),
        ("Nonce", str(tx["nonce"])),
        *_call_facts(tx["data"], creates="to" not in tx),
    ]

    def signed_by(key: LocalAccount) -> Any:
        if tx.get("from", key.address) != key.address:
            raise InvalidArgument(f"the transaction is from {tx['from']}, not {key.address}")
        return key.sign_transaction(tx)

    return Request("transaction", facts, signed_by)


def typed_data(document: Mapping[str, Any]) -> Request:
    """EIP-712 data, as `eth_signTypedData_v4` takes it. Only what is signed is shown."""
    try:
        types = {name: list(fields) for name, fields in document["types"].items()}
        stated = {name: v for name, v in document["domain"].items() if v is not None}
        domain_type = [{"name": n, "type": t} for n, t in _DOMAIN.items() if n in stated]
        if types.pop("EIP712Domain", domain_type) != domain_type or set(stated) - set(_DOMAIN):
            raise InvalidArgument("the domain's fields are not EIP-712's, in EIP-712's order")
        if sum(map(len, types.values())) + len(types) > _MAX_FIELDS:
            raise InvalidArgument(f"typed data has at most {_MAX_FIELDS} types and fields")
        inner = {f["type"].partition("[")[0] for n in types for f in types[n]}
        [primary] = [document["primaryType"]] if "primaryType" in document else set(types) - inner
        facts: Facts = []
        domain = _exact({"": domain_type}, "", stated, "Domain", facts)
        values = _exact(types, primary, document["message"], primary, facts)
        encoded = encode_typed_data(domain, _used_types(types, primary), values)
    except InvalidArgument:
        raise
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError, ValidationError):
        raise InvalidArgument(
            "this is not EIP-712 data, with a domain, types, one primary type and a message"
        ) from None
    chain = _chain_name(domain["chainId"]) if "chainId" in domain else "any: the domain names none"
    note = "Typed data can permit others to move your tokens, with no transaction of yours."
    facts = [("Chain", chain), ("Warning", note), *facts]
    return Request("typed message", facts, lambda key: key.sign_message(encoded))


def _exact_transaction(given: Mapping[str, Any]) -> dict[str, Any]:
    if not isinstance(given, Mapping):
        raise InvalidArgument(f"a transaction is a mapping of fields, not {type(given).__name__}")
    stated = [(_OTHER_NAMES.get(name, name), v) for name, v in given.items() if v is not None]
    fields = dict(stated)
    if any(fields[name] != value for name, value in stated):
        raise InvalidArgument("the transaction gives its gas or its data twice, and they differ")
    implied = 2 if "maxFeePerGas" in fields else int("accessList" in fields)
    kind = _integer(fields.pop("type", implied), "type")
    if kind not in _PRICES:
        raise InvalidArgument(f"a transaction of type {kind} is not signed: only 0, 1 and 2 are")
    # Without a chain's number, the transaction could be replayed on every chain.
    needed = ("chainId", "nonce", "gas", *_PRICES[kind])
    if missing := [name for name in needed if name not in fields]:
        raise InvalidArgument(f"the transaction lacks {' and '.join(missing)}")
    tx: dict[str, Any] = {n: _integer(fields.pop(n, 0), n) for n in (*needed, "value")}
    tx |= {name: _address(fields.pop(name), name) for name in ("from", "to") if name in fields}
    tx["data"] = _bytes(fields.pop("data", b""), "data")
    if kind:
        tx |= {"type": kind, "accessList": _access_list(fields.pop("accessList", []))}
    if fields:
        raise InvalidArgument(
            f"a transaction of type {kind} has no field {next(iter(fields))!r:.40}"
        )
    if kind == 2 and tx["maxPriorityFeePerGas"] > tx["maxFeePerGas"]:
        raise InvalidArgument("no node takes a maxPriorityFeePerGas above maxFeePerGas")
    if not tx["chainId"] or not ("to" in tx or tx["data"]):
        raise InvalidArgument("the transaction needs a chainId above 0, and a recipient or code")
    return tx


def _access_list(entries: Any) -> list[dict[str, Any]]:
    try:
        return [
            {
                "address": _address(entry["address"], "accessList"),
                "storageKeys": [
                    f"0x{_bytes(k, 'a storage key', _WORD).hex()}" for k in entry["storageKeys"]
                ],
            }
            for entry in entries
        ]
    except (TypeError, KeyError):
        raise InvalidArgument("each entry of accessList has an address and storageKeys") from None


def _call_facts(data: bytes, creates: bool) -> Facts:
    name, roles = _TOKEN_CALLS.get(data[:4].hex(), ("", ()))
    words = [data[start : start + _WORD] for start in range(4, len(data), _WORD)]
    exact = len(data) == 4 + _WORD * (len(roles) + 1) and not any(any(w[:12]) for w in words[:-1])
    if creates or not (name and exact):
        return (
            [("Data", f"{len(data):,} bytes that cannot be decoded: {data.hex()}")] if data else []
        )
    units = int.from_bytes(words[-1])
    count = (
        "UNLIMITED" if units >= 2**255 else f"{units:,} of its smallest unit (of an NFT: its id)"
    )
    return [
        ("Call", f"{name}, if the contract under To is a token"),
        *(
            (f"Token {role}", to_checksum_address(w[12:]))
            for role, w in zip(roles, words, strict=False)
        ),
        ("Token amount", count),
    ]


def _exact(types: dict[str, Any], kind: str, value: Any, label: str, facts: Facts) -> Any:
    """A typed value in the one form that is hashed. Each of its parts is added to `facts`."""
    if len(facts) > _MAX_VALUES:
        raise InvalidArgument(f"typed data has at most {_MAX_VALUES:,} values, to be shown whole")
    if array := re.fullmatch(r"(.+)\[(\d*)\]", kind):
        if not isinstance(value, list | tuple) or len(value) != int(array[2] or len(value)):
            raise InvalidArgument(f"{label} is not a list that fits {kind}")
        facts += [] if value else [(label, "an empty list")]
        return [_exact(types, array[1], v, f"{label}[{i}]", facts) for i, v in enumerate(value)]
    if kind in types:
        fields = [(field["name"], field["type"]) for field in types[kind]]
        if not isinstance(value, Mapping) or len(dict(fields)) < len(fields):
            raise InvalidArgument(f"{label} is not an object with distinct fields")
        return {n: _exact(types, t, value.get(n), f"{label}.{n}", facts) for n, t in fields}
    if number := re.fullmatch(r"(u?)int(\d+)", kind):
        value = _integer(value, label, min(int(number[2]), 256), signed=not number[1])
    elif size := re.fullmatch(r"bytes(\d*)", kind):
        value = _bytes(value, label, int(size[1]) if size[1] else None)
    elif kind == "address":
        value = _address(value, label)
    elif type(value) is not {"string": str, "bool": bool}.get(kind):
        raise InvalidArgument(f"{label} is missing, or is not a {kind}")
    facts.append(
        (label, f"0x{value.hex()} (cannot be decoded)" if isinstance(value, bytes) else str(value))
    )
    return value


def _used_types(types: dict[str, Any], primary: str) -> dict[str, Any]:
    used = [primary]
    for name in used:
        inner = {field["type"].partition("[")[0] for field in types[name]}
        used += inner & set(types) - set(used)
    return {name: types[name] for name in used}


def _integer(value: Any, name: str, bits: int = 256, signed: bool = False) -> int:
    if isinstance(value, str) and re.fullmatch("-?[0-9]{1,80}|0x[0-9a-fA-F]{1,64}", value):
        value = int(value, 16 if value.startswith("0x") else 10)
    lowest = -(2 ** (bits - 1)) if signed else 0
    if type(value) is not int or not lowest <= value < lowest + 2**bits:
        raise InvalidArgument(f"{name} must be a whole number of {bits} bits, in decimal or 0x hex")
    return value


def _bytes(value: Any, name: str, size: int | None = None) -> bytes:
    if isinstance(value, str) and re.fullmatch("(0x([0-9a-fA-F]{2})*+)?", value):
        value = bytes.fromhex(value[2:])
    if not isinstance(value, bytes) or size not in (None, len(value)):
        raise InvalidArgument(f"{name} must be {size or 'whole'} bytes in hex, after 0x")
    return bytes(value)


def _address(value: Any, name: str) -> str:
    address = to_checksum_address(_bytes(value, name, 20))
    mixed_case = isinstance(value, str) and value[2:] not in (value[2:].lower(), value[2:].upper())
    if mixed_case and not is_checksum_address(value):
        raise InvalidArgument(f"the address in {name} fails its checksum: it may be mistyped")
    return address


def _chain_name(number: int) -> str:
    return f"{_ETHER_CHAINS.get(number, 'a chain that biokey does not know')} (chain ID {number})"


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(dict(pairs)) < len(pairs):
        raise ValueError
    return dict(pairs)
