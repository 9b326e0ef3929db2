"""`biokey inspect`: what the keystore holds, and what each kind of theft costs an attacker."""

import os
from textwrap import fill
from typing import Any

import click

from biokey.cli import options, streams
from biokey.cli.access import Access, unlock_options
from biokey.cli.slot import describe
from biokey.extractor.figures import population_figures
from biokey.extractor.strength import Strength
from biokey.keystore.places import locate
from biokey.keystore.store import Keystore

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
def inspect_command(access: Access, as_json: bool, unlock: bool) -> None:
    """Show the keystore, and what each kind of theft costs."""
    store = access.store
    own: Strength | None = None
    slots: dict[str, Strength] = {}
    if unlock or click.get_current_context().params["ink"]:
        with access.unlock("Show the keystore's strength") as unlocked:
            own, slots = unlocked.keys.strength, unlocked.slot_strengths
    facts = _facts(store, own, slots)
    if as_json:
        streams.echo_json(facts)
    else:
        streams.echo("\n".join([*_summary(store, facts), "", *_thefts(facts, own)]))


def _facts(store: Keystore, own: Strength | None, slots: dict[str, Strength]) -> dict[str, Any]:
    entries = []
    for slot in store.slots:
        # A custom profile may borrow a built-in one's name, but not its figures.
        figures = None if slot.custom_profile else population_figures(slot.profile_name)
        entries.append(
            {
                "name": slot.name,
                "writings": slot.writings,
                "require": slot.require,
                "profile": slot.profile_name,
                "population": figures and figures._asdict(),
                "handwriting_bits": slots[slot.name].handwriting_bits if slots else None,
            }
        )
    # Release 1, without a terminal, left the recovery phrase in the clear at this path.
    phrase = os.path.join(locate().device_folder, f"recovery-phrase-{store.fingerprint[:8]}.txt")
    return {
        "keystore": store.path,
        "fingerprint": store.fingerprint,
        "device_secret": store.device_secret_place,
        "passphrase": store.has_passphrase,
        "phrase_file": phrase if os.path.exists(phrase) else None,
        "secrets": len(store.secret_names),
        "public_keys": [
            {"kind": kind, "label": label, "hex": key.hex()}
            for (kind, label), key in store.public_keys.items()
        ],
        "slots": entries,
        "strength": own and {name: getattr(own, name) for name in CLAIMS},
    }


def _summary(store: Keystore, facts: dict[str, Any]) -> list[str]:
    count = facts["secrets"]
    rows = [
        ("Keystore", store.path),
        ("Fingerprint", store.fingerprint),
        ("Device secret", facts["device_secret"]),
        ("Passphrase", "yes" if store.has_passphrase else "none"),
        ("Secrets", f"{count}, so this file needs a backup" if count else "none"),
    ]
    for slot, entry in zip(store.slots, facts["slots"], strict=True):
        bits = "" if entry["handwriting_bits"] is None else f", {entry['handwriting_bits']:g} bits"
        rows.append(("Slot", f"{slot.name}: {describe(slot)}{bits}"))
    if facts["phrase_file"]:
        rows.append(("Phrase", f"still in {facts['phrase_file']}: copy it to paper, and delete it"))
    return [f"{name:<15}{value}" for name, value in rows]


def _thefts(facts: dict[str, Any], own: Strength | None) -> list[str]:
    measured = [slot["population"] for slot in facts["slots"]]
    figures = min(measured, key=lambda f: f["low_bits"]) if all(measured) else None
    if own:
        both = (
            f"{own.bits_if_both_stolen:g} bits: about {_guesses(own.bits_if_both_stolen)}, "
            f"against your weakest slot, old copies included. {own.advice}"
        )
    elif figures:
        both = (
            f"For one writing, {figures['median_bits']:g} bits for the median writer "
            f"({_guesses(figures['median_bits'])}), and {figures['low_bits']:g} or fewer for one "
            f"writer in ten ({figures['source']}). --unlock shows your own figure."
        )
    else:
        both = "No population figures exist for a profile in use. --unlock shows your own figure."
    rated = f", plus {own.bits_if_seen:g} of passphrase" if own and own.bits_if_seen else ""
    seen = f"0 bits of handwriting{rated}. A forger can try without limit"
    if figures:
        rate = figures["forgery_rate"]
        seen += f". Against one signature, {rate:.1%} of skilled forgeries got in at the first try"
    if not facts["passphrase"]:
        seen += ". A passphrase would stand in their way: run 'biokey passphrase'."
    else:
        seen += ". Only your passphrase stands in their way, and it counts only as you rated it."
    thefts = {
        "the keystore alone": "128 bits. It is useless without the device secret.",
        "the keystore and the device secret": both,
        "both, and has seen you write": seen,
        "the recovery phrase": "Nothing. It gives every key, and with the file every secret.",
    }
    lines = ["What it costs a thief who has"]
    for theft, cost in thefts.items():
        lines += [f"  {theft}:", fill(cost, 80, initial_indent=" " * 4, subsequent_indent=" " * 4)]
    return lines


def _guesses(bits: float) -> str:
    for power, name in ((12, "trillion"), (9, "billion"), (6, "million")):
        if 10**power <= 2**bits < 10 ** (power + 3):
            return f"{2**bits // 10**power:.0f} {name} guesses"
    count = f"{2**bits:,.0f}" if bits < 20 else f"2^{int(bits)}"
    return f"{count} guess{'' if count == '1' else 'es'}"
