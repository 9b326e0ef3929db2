import os
import pickle
import random
from base64 import b64decode, b64encode
from pathlib import Path

import pytest
import stellar_sdk
from base58 import b58encode
from mnemonic import Mnemonic
from slip10 import SLIP10
from solders.hash import Hash
from solders.keypair import Keypair
from solders.message import Message
from solders.pubkey import Pubkey
from solders.signature import Signature
from solders.system_program import transfer
from solders.transaction import Transaction

from biokey import InvalidArgument
from biokey.integrations.wallet import Wallet
from tests.integrations.conftest import tool

PHRASE = Mnemonic("english").to_mnemonic(random.Random(1).randbytes(16))
WORDS = PHRASE.split()


def addresses(phrase, number, passphrase=""):
    """As the chains' own libraries derive them."""
    path = f"m/44'/501'/{number}'/0'"
    solana = Keypair.from_seed_and_derivation_path(Mnemonic.to_seed(phrase, passphrase), path)
    stellar = stellar_sdk.Keypair.from_mnemonic_phrase(phrase, passphrase=passphrase, index=number)
    return [
        ["solana", path, str(solana.pubkey())],
        ["stellar", f"m/44'/148'/{number}'", stellar.public_key],
    ]


def rows(result):
    return [line.split() for line in result.text.splitlines()]


@pytest.mark.parametrize("seed", range(10))
def test_keys_and_addresses_agree_with_the_reference_libraries(seed):
    rng = random.Random(seed)
    phrase = Mnemonic("english").to_mnemonic(rng.randbytes(16 + 4 * (seed % 5)))
    passphrase, number = rng.choice(["", " p\u00e4ss "]), rng.randrange(2**31)
    wallet = Wallet.loads(Wallet(phrase, passphrase).dumps())
    found = [list(wallet.account(chain, number)[:3]) for chain in ("solana", "stellar")]
    assert found == addresses(phrase, number, passphrase)
    path = "m" + "".join(f"/{rng.randrange(2**31)}h" for _ in range(seed))
    root = SLIP10.from_seed(Mnemonic.to_seed(phrase, passphrase), curve_name="ed25519")
    key = wallet.account("solana", path=path).key
    assert key.private_bytes_raw() == root.get_privkey_from_path(path)


def test_the_phrase_restores_the_same_addresses_elsewhere(cli, ink):
    assert cli("wallet", "phrase", "-o", "phrase", *ink).text == ""
    assert Path("phrase").stat().st_mode & 0o777 == 0o600
    phrase = Path("phrase").read_text().strip()
    assert len(phrase.split()) == 24
    assert rows(cli("wallet", *ink)) == addresses(phrase, 0)
    listed = cli("wallet", "address", "--chain", "Stellar", "--account", 4, "--count", 2, *ink)
    assert rows(listed) == [addresses(phrase, 4)[1], addresses(phrase, 5)[1]]


def test_an_imported_wallet(cli, ink):
    Path("pass").write_text("hidden \r\n", "utf-8-sig")
    command = ("wallet", "import", "--name", "old", "--bip39-passphrase-file", "pass", *ink)
    imported = tool("biokey", *command, stdin=PHRASE.upper().encode())
    assert imported.text == ""
    assert "back" in imported.err.lower()
    assert rows(cli("wallet", "--name", "old", *ink)) == addresses(PHRASE, 0, "hidden ")
    assert rows(cli("wallet", "--name", "old", *ink, "address")) == addresses(PHRASE, 0, "hidden ")
    cli(*command).refused(2, "exists")
    cli("wallet", "--name", "typo", *ink).refused(2, "no wallet")


def test_a_solana_transaction(cli, ink):
    payer = Pubkey.from_string(rows(cli("wallet", *ink))[0][2])
    payment = transfer({"from_pubkey": payer, "to_pubkey": Pubkey.new_unique(), "lamports": 1})
    message = Message.new_with_blockhash([payment], payer, Hash.default())
    Path("message").write_bytes(bytes(message))
    signature = cli("wallet", "sign", "--chain", "solana", "message", *ink).text
    signed = Transaction.populate(message, [Signature.from_string(signature)])
    assert signed.verify_with_results() == [True]
    Path("text").write_bytes(b64encode(bytes(message)))
    cli("wallet", "sign", "--chain", "solana", "text").refused(2, "Base64")
    serialized = Path("message").read_bytes()
    for other in (b58encode(serialized) + b"\n", b"\1" + bytes(64) + serialized):
        Path("other").write_bytes(other)
        cli("wallet", "sign", "--chain", "solana", "other").refused(2, "transaction's message")


def test_a_stellar_transaction(cli, ink):
    payer = rows(cli("wallet", *ink))[1][2]
    builder = stellar_sdk.TransactionBuilder(stellar_sdk.Account(payer, 1), "A test network")
    envelope = builder.append_bump_sequence_op(2).set_timeout(30).build()
    digest, text = envelope.hash(), envelope.hash_hex()
    for form in (digest, text.encode(), f"\ufeff0x{text.upper()}\r\n".encode(), b64encode(digest)):
        Path("hash").write_bytes(form)
        result = cli("wallet", "sign", "hash", "--chain", "stellar", *ink)
        stellar_sdk.Keypair.from_public_key(payer).verify(digest, b64decode(result.text))
        assert text in result.err
        assert "cannot be decoded" in result.err
    for wrong in (envelope.to_xdr(), text[:-2]):
        Path("hash").write_text(wrong)
        cli("wallet", "sign", "hash", "--chain", "stellar").refused(2, "32 bytes")


def test_solana_keygens_key_has_no_path(cli, keys, ink):
    expected = Keypair.from_seed_phrase_and_passphrase(Wallet.from_keys(keys).phrase, "")
    found = rows(cli("wallet", "--chain", "solana", "--path", "none", *ink))
    assert found == [["solana", "none", str(expected.pubkey())]]


def test_mistakes_cost_no_handwriting(cli, keys):
    Path("large").write_bytes(bytes(2**20 + 1))
    for arguments, cause in [
        ("phrase", "terminal"),
        ("phrase -o -", "terminal"),
        ("--chain solana --path m/44h/501h/0", "hardened"),
        ("--chain solana --path m/2147483648h", "step"),
        ("--path m/0h", "--chain"),
        ("--account -1", "number"),
        ("--count 1001", "--count"),
        ("sign large --chain solana", "at most"),
    ]:
        cli("wallet", *arguments.split()).refused(2, cause)
    assert os.listdir() == ["large"]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + "\r\n".join(WORDS).title() + "\r\n\r\n",
        '"' + '", "'.join(WORDS) + '"',
        "\n".join(f"{n + 1}. {WORDS[n]}\t{n + 7}) {WORDS[n + 6]}" for n in range(6)),
    ],
)
def test_a_phrase_as_people_write_it_down(text):
    assert Wallet(text).phrase == PHRASE


@pytest.mark.parametrize("language", Mnemonic.list_languages())
def test_a_phrase_in_any_of_the_languages(language):
    phrase = Mnemonic(language).to_mnemonic(bytes(range(32)))
    expected = Keypair.from_seed_and_derivation_path(Mnemonic.to_seed(phrase), "m/44'/501'/0'/0'")
    assert Wallet(phrase).account("solana").address == str(expected.pubkey())


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (WORDS[1:], "not 11"),
        ([*WORDS[:4], "zzyzx", *WORDS[5:]], "word 5 "),
        (["abandon"] * 12, "checksum"),
        (["2", *WORDS], "numbers"),
        (WORDS * 100, "at most"),
    ],
)
def test_a_wrong_phrase_names_the_cause(words, cause):
    with pytest.raises(InvalidArgument, match=cause):
        Wallet(" ".join(words))


def test_a_wallet_does_not_show_its_phrase():
    assert repr(Wallet(PHRASE)) == "<Wallet>"
    with pytest.raises(TypeError):
        pickle.dumps(Wallet(PHRASE))
