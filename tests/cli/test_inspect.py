"""What `inspect` and `enroll` say about strength."""

import json

from biokey import Keystore
from biokey.hashing import figures
from tests.keystore.helpers import create, ink


def flowing(text):
    return " ".join(text.split())


def test_it_leads_with_the_users_own_figure_or_how_to_get_it(cli):
    told = flowing(cli("enroll a? --phrase-file phrase").err)
    bits = Keystore().unlock(ink(1)).keys.strength.bits_if_both_stolen
    slot = Keystore().slots[0]
    time = figures.time_to_break(
        bits, memory_kib=slot.stretch.memory_kib, passes=slot.stretch.iterations
    )
    lead = f"Your strength: {int(bits)} bits, or {time} to break"
    own = flowing(cli("inspect --ink a1").text)
    assert told.startswith(f"Enrolled. {lead}")
    assert own.startswith(lead)
    assert figures.HARDWARE in own
    assert figures.HARDWARE in told
    assert cli("inspect").text.startswith("Your own strength takes an unlock")
    assert "the recovery phrase gets every key" in own
    assert "nothing" not in own.lower()


def test_the_forgery_rate_is_that_of_the_slots_settings(cli):
    create(profile="biokey1")
    usual = str(figures.measured("biokey1").forgers)
    assert usual in flowing(cli("inspect").text)
    assert cli("slot reenroll main b? --ink a1 --strict --profile biokey1").status == 0
    strict, text = figures.measured("biokey1", strict=True), flowing(cli("inspect").text)
    assert usual not in text
    assert (str(strict.forgers) if strict else "No forgery rate") in text


def test_a_passphrase_is_advised_only_where_there_is_none(cli, tmp_path):
    (tmp_path / "word").write_text("hunter")
    weak = "--profile vielhauer2004 --min-bits 0"
    told = flowing(cli(f"enroll a? {weak} --phrase-file p --passphrase-file word").err)
    told += flowing(cli("inspect --ink a1 --passphrase-file word").text)
    assert "weak" in told
    assert "set a passphrase" not in told
    assert "biokey passphrase" not in told
    assert cli("passphrase --no-passphrase --ink a1 --passphrase-file word").status == 0
    assert "run 'biokey passphrase'" in flowing(cli("inspect").text)


def test_labels_and_json(cli):
    made = create()
    made.public_key("p256", "work")
    assert "Label          work: p256" in cli("inspect").text
    locked, own = (json.loads(cli(f"inspect --json {more}").text) for more in ("", "--ink a1"))
    assert (locked["fingerprint"], locked["strength"]) == (made.store.fingerprint, None)
    assert locked["labels"] == ["default", "work"]
    assert own["strength"]["handwriting_bits"] == made.keys.strength.handwriting_bits
    result = cli(f"inspect --fingerprint {'0' * 32}")
    result.refused(2, "not the expected")
    assert "If you did that" not in result.err
