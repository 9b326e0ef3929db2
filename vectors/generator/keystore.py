"""Keystores, their device secrets' records, and pairing.

The keystore of format 2 has the root of one that release 1 wrote, so that either can take the
other's place.
"""

from tests.vectors import second, second_features, second_keystore
from tests.vectors.second import box, checksummed, frame, pack, table
from tests.vectors.second_keystore import (
    assemble,
    conflict,
    context,
    default_keys,
    device_id,
    fingerprint,
    keys_table,
    named_table,
    record_line,
    root_id,
    sealed_parts,
)
from vectors.generator.kit import (
    DEVICE_SECRET,
    KEY,
    USE,
    File,
    enrolled,
    flip,
    from_release1,
    noise,
    randomness,
    scribble,
    stored,
    writing,
)

RELEASE1, OLD, OLD_VALUES = from_release1("keystores", "unchanged")
OLD_FILE, ROOT = bytes.fromhex(OLD["keystore"]), second_keystore.root_in(OLD_VALUES["phrase"])
INTRUDER, INTRUDERS_SECRET = noise("intruder's root"), noise("intruder's device secret")
SECRETS = {"token": b"an existing token", "wallet/\u00e9": b""}
TRY = {"deviceSecret": DEVICE_SECRET, "passphrase": "cafe\u0301", "ink": "owner", **USE}


def build():
    inks = {"owner": scribble(1), "other": scribble(2), "old owner": RELEASE1["inks"]["owner"]}
    file = File("Keystores, and their device secrets' records.", inks)
    random = randomness("keystore")
    parts = parts_of(ROOT, random)
    sealed = sealed_parts(ROOT, parts, random)
    data = assemble(sealed, DEVICE_SECRET, random)
    file.group("Keystore", "One slot, two secrets", keystore=data, **TRY)
    _whole(file, parts, random)
    _altered(file, data, sealed, random)
    _malformed(file, parts, random)
    _planted(file, sealed, random)
    _format_1(file, random)
    _records(file)
    return file


def parts_of(root, random, profile_file=b""):
    profile = second.built_in()["vielhauer2004-table7"]
    profile = second.read_profile(profile_file) if profile_file else profile
    inks = (second_features.strokes_of(scribble(1, n)) for n in range(5))
    writings = [writing("signature", profile, [second_features.features(profile, i) for i in inks])]
    helper_key = random(32)
    helper = stored(
        *enrolled(writings, random, 1, "cafe\u0301".encode(), profile), random, helper_key
    )
    slot = second_keystore.slot_row("main", helper, KEY, root, random, profile_file)
    return second_keystore.new_parts(root, helper_key, [slot], SECRETS, has_passphrase=True)


def file_of(parts, random):
    return assemble(sealed_parts(ROOT, parts, random), DEVICE_SECRET, random)


def record_of(root=ROOT, secret=DEVICE_SECRET):
    return record_line(2, root_id(root), secret, fingerprint(root), b"/k", b"/")


def _whole(file, parts, random):
    proven, unproven = {"proven": True, "secrets": SECRETS}, {"proven": False, "secrets": SECRETS}
    same = {name: OLD_VALUES[name] for name in ("phrase", "symmetric", "signature")}
    file.valid("unchanged", expect=proven | same)
    file.valid("by its fingerprint", "Normal", proven, "", fingerprint=fingerprint(ROOT).hex())
    file.valid("by its root id", "Normal", unproven, "", fingerprint=root_id(ROOT).hex())
    file.valid(
        "by the second of two records", "Normal", proven, "", records=record_of(KEY) + record_of()
    )
    file.invalid("another writing", "WrongSecret", "confirm", ink="other")
    file.invalid("another passphrase", "WrongSecret", "confirm", passphrase="cafe")
    file.invalid("another device secret", "WrongSecret", "device-secret", deviceSecret=KEY)
    file.invalid("another root's record", "WrongSecret", "device-secret", records=record_of(KEY))
    file.invalid("another fingerprint", "WrongSecret", "fingerprint", fingerprint=KEY[:16].hex())

    earlier = root_id(ROOT), device_id(KEY, root_id(ROOT)), b"caller"
    full = parts | {
        "flags": b"\3",
        "public_keys": keys_table([["a later kind", "x", b"\1"], *default_keys(ROOT)]),
        "public_data": named_table({"wallet ethereum m/44'/60'/0'/0/0": b"an address"}),
        "earlier_slots": table([[KEY, b"helper data", b"", b"\1"]]),
        "claims": frame(pack("d", [31.5, 60])),
        "old_copies": table([[*earlier, pack("d", [12, 0])]]),
    }
    expect = {"learns": False, "claims": [[31.5, 60]], "oldCopies": [[earlier[1], 12, 0]]}
    file.valid(
        "learning off, and a row in each table", expect=expect, keystore=file_of(full, random)
    )
    tiny = bytes.fromhex(from_release1("tampering", "unchanged")[0]["profiles"]["tiny"])
    custom = file_of(parts_of(ROOT, random, tiny), random)
    file.valid("a slot with its own profile", "Normal", proven, "", keystore=custom)


def _altered(file, data, sealed, random):
    file.invalid("a bit of the vault", "Damage", "file", keystore=flip(data, 70))
    for field, at, stage in [
        ("magic", 0, "file"),
        ("version, which makes it 3", 15, "file"),
        ("fingerprint", 16, "index"),
        ("device id", 32, "device-secret"),
        ("root id", 48, "device-secret"),
        ("vault's size", 64, "file"),
        ("vault", 110, "index"),
        ("envelope", -1, "index"),
    ]:
        changed = checksummed(flip(data[:-32], at))
        file.invalid(f"a bit of the {field}", "Tampering", stage, keystore=changed)

    older = sealed_parts(ROOT, parts_of(ROOT, random) | {"secrets": b""}, random)
    for comment, stage, changes in [
        ("a bit of the index", "index", {"index": flip(sealed["index"])}),
        ("a bit of the signature", "index", {"signature": flip(sealed["signature"])}),
        ("an older vault", "index", {"vault_box": older["vault_box"]}),
        ("an older ledger", "index", {"ledger_box": older["ledger_box"]}),
        ("a bit of the vault", "vault", {"vault_box": flip(sealed["vault_box"])}),
        ("a bit of the ledger", "vault", {"ledger_box": flip(sealed["ledger_box"])}),
        ("a flag of 2", "index", {"replaced": table([[bytes(16), bytes(16), b"", b"\2"]])}),
    ]:
        changed = assemble(sealed | changes, DEVICE_SECRET, random)
        comment = f"by a holder of the device secret: {comment}"
        file.invalid(comment, "Tampering", stage, keystore=changed)


def _malformed(file, parts, random):
    *slot, wrapped = second.unframe(parts["slots"], "")
    slot_key = second.derive(KEY, "keystore-slot")
    another = box(slot_key, "keystore-root", INTRUDER, context(1, root_id(ROOT)), random)
    for comment, stage, changes in [
        ("an unknown flag", "index", {"flags": b"\5"}),
        ("no slot", "index", {"slots": b""}),
        ("one slot's name twice", "index", {"slots": 2 * parts["slots"]}),
        ("a short wrapped root", "index", {"slots": frame(*slot, wrapped[1:])}),
        ("keys out of order", "index", {"public_keys": keys_table(default_keys(ROOT)[::-1])}),
        ("a slot that wraps another root", "vault", {"slots": frame(*slot, another)}),
        ("a claim too many", "vault", {"claims": 2 * parts["claims"]}),
        ("a claim below 0", "vault", {"claims": frame(pack("d", [-1, 0]))}),
        ("secrets out of order", "vault", {"secrets": frame(b"b", b"", b"a", b"")}),
    ]:
        changed = file_of(parts | changes, random)
        file.invalid(f"signed by the root: {comment}", "Malformed", stage, keystore=changed)


def _planted(file, sealed, random):
    """The intruder replaces both files, and the owner gives a fingerprint."""
    given = TRY | {"deviceSecret": INTRUDERS_SECRET, "fingerprint": fingerprint(ROOT).hex()}
    file.group("Keystore", "An intruder's files, against the owner's fingerprint", **given)
    own = sealed_parts(INTRUDER, parts_of(INTRUDER, random), random)
    disguised = sealed | {"index": own["index"]}
    signed = context(2, root_id(ROOT)) + sealed["vault_box"][:32] + sealed["ledger_box"][:32]
    signature = second_keystore.sign(
        second.derive(INTRUDER, "keystore-signing"), signed + second.sha256(own["index"])
    )
    resigned = disguised | {"signature": signature, "verifying_key": own["verifying_key"]}
    borrowed = resigned | {"fingerprint": own["fingerprint"]}
    for comment, stage, planted in [
        ("a keystore of their own", "fingerprint", own),
        ("their index, under the owner's signature", "index", disguised),
        ("their index, under their own signature", "index", resigned),
        ("that, under their own fingerprint", "fingerprint", borrowed),
    ]:
        data = assemble(planted, INTRUDERS_SECRET, random)
        file.invalid(comment, "Planted", stage, keystore=data)
    by_root_id = {"keystore": data, "fingerprint": root_id(ROOT).hex()}
    file.invalid("that, against a root id", "Planted", "vault", {"proven": False}, **by_root_id)
    by_record = {
        "keystore": data,
        "fingerprint": None,
        "records": record_of(ROOT, INTRUDERS_SECRET),
    }
    file.invalid("that, against a record's fingerprint", "Planted", "fingerprint", **by_record)


def _format_1(file, random):
    given = TRY | {"keystore": OLD_FILE, "ink": "old owner"}
    file.group("Keystore", "Format 1: migrated, and put in the place of format 2", **given)
    same = {name: OLD_VALUES[name] for name in ("phrase", "secrets", "symmetric", "signature")}
    file.valid("migrated", "Format1", same | {"proven": True, "fingerprint": fingerprint(ROOT)})
    version_1 = record_line(1, root_id(ROOT), DEVICE_SECRET, bytes(16))
    file.valid("with its own record", "Format1", {"proven": True}, "", records=version_1)
    unproven, old_id = {"proven": False}, root_id(ROOT).hex()
    file.valid("by its root id", "Format1", same | unproven, "", fingerprint=old_id)
    file.valid("downgraded: its record has version 2", "Format1", unproven, "", records=record_of())
    new_id = fingerprint(ROOT).hex()
    file.invalid("downgraded: by its fingerprint", "Format1", "fingerprint", fingerprint=new_id)

    old = second_keystore.split(OLD_FILE)
    index = second.unbox(DEVICE_SECRET, "keystore-index", old["index"], old["head"], "")
    *start, _, names = second.unframe(index, "")
    head = (
        context(1, root_id(ROOT)) + device_id(INTRUDERS_SECRET, root_id(ROOT)) + frame(old["vault"])
    )
    index = frame(*start, keys_table(default_keys(INTRUDER)), names)
    planted = checksummed(head + box(INTRUDERS_SECRET, "keystore-index", index, head, random))
    given = {"keystore": planted, "deviceSecret": INTRUDERS_SECRET}
    comment, flags = "an intruder's public keys, against", "Format1 Planted"
    file.invalid(f"{comment} the fingerprint", flags, "fingerprint", fingerprint=new_id, **given)
    file.invalid(f"{comment} the root id", flags, "vault", unproven, fingerprint=old_id, **given)


def _records(file):
    file.group("Phrase", "A root's names")
    file.valid("both", expect={"root": KEY}, phrase=second_keystore.phrase_of(KEY))

    file.group("DeviceRecords", "Files of device secrets")
    ids = root_id(KEY), DEVICE_SECRET, fingerprint(KEY)
    new, old = record_of(KEY), record_line(1, root_id(KEY), KEY, bytes(16))
    file.valid("version 2", expect={"homes": [["/k", "/"]], "records": new}, records=new)
    file.valid("version 1", "Format1", {"records": old}, records=old)
    file.valid("no home yet", records=record_line(2, *ids, b"", b""))
    file.valid("in a caller's storage", records=record_line(2, *ids, b"storage:users/42", b""))
    saved = f"\ufeff{new.upper()}\r\n {old.strip()}"
    file.valid("both, as an editor saved them", expect={"records": new + old}, records=saved)
    for comment, records in [
        ("empty", ""),
        ("a digit changed", new.replace("2021", "2020")),
        ("version 3", record_line(3, *ids, b"", b"")),
        ("no volume", record_line(2, *ids, b"/k")),
        ("a zero byte in the home", record_line(2, *ids, b"/\0", b"/")),
        ("a short secret", record_line(2, ids[0], bytes(31), ids[2], b"", b"")),
        ("a remark", f"# mine\n{new}"),
    ]:
        file.invalid(comment, "Malformed", "device-secret", records=records)


def build_pairing():
    file, random, private = File("Pairing."), randomness("pairing"), noise("receiver")
    public = second_keystore.public(private, "x25519")
    recipient = second_keystore.recipient_of(public)
    file.group("Recipient", "Recipients")
    file.valid("as it is shown", expect={"public": public}, recipient=recipient)
    spaced = f" {recipient[:30].upper()}\n{recipient[30:]} "
    file.valid("in capitals, on two lines", expect={"public": public}, recipient=spaced)
    for comment, wrong in [
        ("two letters swapped", recipient[:20] + recipient[21:19:-1] + recipient[22:]),
        ("cut short", recipient[:-8]),
        ("too long", recipient + "aaaaaaaa"),
        ("no prefix", recipient[12:]),
    ]:
        file.invalid(comment, "Malformed", "recipient", recipient=wrong)

    vault = frame(named_table(SECRETS), table([[KEY, b"helper data", b"", b"\1"]]))
    fields = [
        ROOT,
        vault,
        keys_table(default_keys(ROOT)),
        named_table({"a name": b"a value"}),
        b"\0",
    ]
    parcel = second_keystore.seal_parcel(recipient, fields, random)
    given = {"private": private, "parcel": parcel, "fingerprint": fingerprint(ROOT).hex()}
    file.group("Parcel", "Parcels", **given)
    file.valid("unchanged", expect={"recipient": recipient, "root": ROOT, "secrets": SECRETS})
    guarded = second_keystore.seal_parcel(recipient, [*fields[:4], b"\1"], random)
    file.valid("from a guarded keystore", "Normal", {"guarded": True}, "", parcel=guarded)
    file.invalid("another receiver", "WrongSecret", "parcel", private=KEY)
    for field, at in [("version", 13), ("recipient", 14), ("sender's key", 46), ("box", -1)]:
        file.invalid(f"a bit of the {field}", "Tampering", "parcel", parcel=flip(parcel, at))
    file.invalid("cut short", "Damage", "parcel", parcel=parcel[:60])
    start = parcel[:46] + bytes(32)
    open_to_all = start + box(bytes(32), "keystore-parcel", frame(*fields), start, random)
    file.invalid("a sender's key of low order", "Malformed", "parcel", parcel=open_to_all)
    for comment, flags, stage, wrong in [
        ("an intruder's root", "Planted", "fingerprint", [INTRUDER, *fields[1:]]),
        ("a short root", "Malformed", "parcel", [ROOT[1:], *fields[1:]]),
        ("a field too few", "Malformed", "parcel", fields[:4]),
        ("a flag of 2", "Malformed", "parcel", [*fields[:4], b"\2"]),
    ]:
        changed = second_keystore.seal_parcel(recipient, wrong, random)
        file.invalid(comment, flags, stage, parcel=changed)
    _merging(file)
    return file


def _merging(file):
    file.group("Merge", "Merging secrets", root=ROOT)
    mine, yours, long = {"a": b"mine"}, {"a": b"yours"}, "\u00e9" * 512
    renamed = conflict(ROOT, "a", b"yours")
    both, taken = mine | {renamed: b"yours"}, mine | {renamed: b"a third"}
    for comment, ours, theirs, merged in [
        ("a new name", mine, {"b": b""}, mine | {"b": b""}),
        ("the same value", mine, mine, mine),
        ("two values", mine, yours, both),
        ("the same again", both, yours, both),
        ("and back", yours, both, yours | {conflict(ROOT, "a", b"mine"): b"mine"}),
        (
            "the new name is taken",
            taken,
            yours,
            taken | {conflict(ROOT, renamed, b"yours"): b"yours"},
        ),
    ]:
        file.valid(comment, expect={"secrets": merged}, ours=ours, theirs=theirs)
    file.valid("the longest name", "Cap Unicode", ours={long: b"1"}, theirs={long: b"2"})
