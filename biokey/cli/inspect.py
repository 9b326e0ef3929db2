"""`biokey inspect`: what the keystore holds, and what each kind of theft costs an attacker."""

import glob
import os
from math import ceil
from typing import Any

import click

from biokey.cli import options, streams, strength
from biokey.cli.access import KeystoreAccess, unlock_options
from biokey.errors import GuardError
from biokey.extractor.strength import Strength
from biokey.keystore.locked import LockedKeystore, SlotInfo
from biokey.keystore.places import locate
from biokey.text import printable

CLAIMS = (
    "handwriting_bits",
    "passphrase_bits",
    "bits_with_device_secret",
    "bits_if_both_stolen",
    "bits_if_seen",
)


@options.command()
@click.option("--json", "as_json", is_flag=True, help="print the same facts as JSON")
@click.option("--unlock", is_flag=True, help="show your own strength, which takes handwriting")
@unlock_options
def inspect_command(access: KeystoreAccess, as_json: bool, unlock: bool) -> None:
    """Show the keystore, and what each kind of theft costs."""
    store = access.store
    own: Strength | None = None
    by_slot: dict[str, Strength] = {}
    if unlock or click.get_current_context().params["ink"]:
        with access.unlock("Show the keystore's strength") as unlocked:
            own, by_slot = unlocked.keys.strength, unlocked.slot_strengths
    facts = _facts(access, own, by_slot)
    if as_json:
        streams.echo_json(facts)
        return
    lines = [strength.paragraph(strength.headline(own, store)), ""]
    for name, value in _rows(facts, store.slots):
        lines.append(f"{name:<15}{printable(value)}")
    lines += ["", "A thief who has"]
    for theft, outcome in strength.thefts(own, store, (facts["guard"] or {}).get("limit")).items():
        lines += [f"  {theft}", strength.paragraph(outcome, indent=4)]
    streams.echo("\n".join(lines))


def _facts(
    access: KeystoreAccess, own: Strength | None, by_slot: dict[str, Strength]
) -> dict[str, Any]:
    store = access.store
    return {
        "keystore": store.path,
        "format": store.format_version,
        "fingerprint": store.fingerprint,
        "device_secret": store.device_secret_place,
        "passphrase": store.has_passphrase,
        "learning": store.learns,
        "guard": _guard_facts(store),
        "phrase_file": _left_by_release_1(access),
        "secrets": len(store.secret_names),
        "labels": sorted({label for _, label in store.public_keys}),
        "public_keys": [
            {"kind": kind, "label": label, "hex": key.hex()}
            for (kind, label), key in store.public_keys.items()
        ],
        "slots": [_slot_facts(slot, by_slot.get(slot.name)) for slot in store.slots],
        "strength": own and {name: getattr(own, name) for name in CLAIMS},
    }


def _guard_facts(store: LockedKeystore) -> dict[str, Any] | None:
    """All else that `inspect` shows is still worth seeing while the guard is down."""
    if not strength.is_guarded(store):
        return None
    try:
        standing = store.guard_standing()
    except GuardError as error:
        return {"location": store.guard, "problem": str(error)}
    return {"location": store.guard, "problem": None, **(standing._asdict() if standing else {})}


def _slot_facts(slot: SlotInfo, own: Strength | None) -> dict[str, Any]:
    figures, limited = strength.figures_for(slot), strength.rates_within_tries(slot)
    return {
        "name": slot.name,
        "writings": slot.writings,
        "require": slot.require,
        "profile": slot.profile_name,
        "strict": slot.strict,
        "channels": slot.channels,
        "guarded": slot.guarded,
        "population": figures
        and {
            "median_bits": figures.median_bits,
            "low_bits": figures.low_bits,
            "forgery_rate": figures.forgers.share,
            "source": figures.source,
        },
        "within_tries": limited
        and {"tries": limited.tries, "blind": limited.blind.share, "forged": limited.forged.share},
        "handwriting_bits": own and own.handwriting_bits,
    }


def _left_by_release_1(access: KeystoreAccess) -> str | None:
    """Without a terminal, release 1 wrote the phrase beside the device secret, in the clear."""
    folder = locate(access.keystore, access.device_secret).device_folder
    pattern = os.path.join(glob.escape(folder), "recovery-phrase-????????.txt")
    return min(glob.glob(pattern), default=None)


def _rows(facts: dict[str, Any], slots: tuple[SlotInfo, ...]) -> list[tuple[str, str]]:
    count = facts["secrets"]
    rows = [
        ("Keystore", facts["keystore"]),
        ("Fingerprint", facts["fingerprint"]),
        ("Device secret", facts["device_secret"]),
        ("Passphrase", "yes" if facts["passphrase"] else "none"),
        ("Learning", "on" if facts["learning"] else "off"),
        ("Secrets", f"{count}, so this file needs a backup" if count else "none"),
    ]
    if guard := facts["guard"]:
        rows.append(("Guard", guard["location"]))
        rows.append(("Tries", guard["problem"] or _tries(guard)))
    kinds: dict[str, list[str]] = {label: [] for label in facts["labels"]}
    for key in facts["public_keys"]:
        kinds[key["label"]].append(key["kind"])
    rows += [("Label", f"{label}: {', '.join(kinds[label])}") for label in kinds]
    for slot, entry in zip(slots, facts["slots"], strict=True):
        bits = "" if entry["handwriting_bits"] is None else f", {entry['handwriting_bits']:g} bits"
        rows.append(("Slot", f"{slot.name}: {strength.describe(slot)}{bits}"))
    if facts["format"] == 1:
        rows.append(("Format", "1, until the next unlock, which also changes the fingerprint"))
    if path := facts["phrase_file"]:
        rows.append(("Phrase", f"one is still in {path}: copy it to paper, and delete the file"))
    return rows


def _tries(guard: dict[str, Any]) -> str:
    left = f"{guard['tries_left']} of {guard['limit']} left" if guard["tries_left"] else "locked"
    wait = f", the next in {ceil(guard['wait'])} s" if guard["wait"] and guard["tries_left"] else ""
    return f"{left}{wait}. Misses since the last unlock: {guard['misses']}"
