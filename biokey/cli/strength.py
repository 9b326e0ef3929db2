"""A keystore's strength, in words, for `inspect` and for the commands that enroll."""

from collections.abc import Sequence
from textwrap import fill

from biokey.extractor.strength import MAX_BITS, Strength
from biokey.guard.figures import WithinTries, within_tries
from biokey.hashing.figures import HARDWARE, Figures, measured, time_to_break
from biokey.keystore.locked import LockedKeystore, SlotInfo
from biokey.text import counted

WIDTH = 80


def figures_for(slot: SlotInfo) -> Figures | None:
    """A custom profile may borrow a built-in one's name, but not its figures."""
    return None if slot.custom_profile else measured(slot.profile_name, slot.strict, slot.channels)


def describe(slot: SlotInfo) -> str:
    count = len(slot.writings)
    share = "" if count == 1 else "all of " if slot.require == count else f"any {slot.require} of "
    return f"{share}{', '.join(slot.writings)} ({_settings(slot)})"


def _settings(slot: SlotInfo) -> str:
    channels = [f"with {channel}" for channel in slot.channels]
    return ", ".join([f"profile {slot.profile_name}", *["strict"] * slot.strict, *channels])


def headline(own: Strength | None, store: LockedKeystore) -> str:
    """The user's own figure, which the keystore holds under its key."""
    if own is None:
        return "Your own strength takes an unlock: run 'biokey inspect --unlock'."
    bits = own.bits_if_both_stolen
    time = "" if bits < 1 else f" Times are for {HARDWARE}."
    thief = "the keystore and its device secret, as on a stolen laptop"
    limited = ""
    if is_guarded(store):
        thief = "the keystore, its device secret and the guard's database"
        limited = " Without that database, they get only the guard's few tries."
    figure = bits_and_time(bits, store.slots)
    return f"Your strength: {figure}, for a thief who has {thief}.{limited}{time}"


def bits_and_time(bits: float, slots: Sequence[SlotInfo]) -> str:
    if bits < 1:
        return "0 bits, so count on no protection"
    cheapest = min((slot.stretch for slot in slots), key=lambda s: s.memory_kib * s.iterations)
    time = time_to_break(bits, memory_kib=cheapest.memory_kib, passes=cheapest.iterations)
    return f"{counted(int(bits), 'bit')}, or {time} to break"


def forgeries(slots: Sequence[SlotInfo]) -> str:
    """The measured rate for each of the settings in use."""
    sentences = []
    for settings, figures in {_settings(slot): figures_for(slot) for slot in slots}.items():
        if figures:
            sentences.append(
                f"At your settings ({settings}), {figures.forgers} of skilled forgeries of one "
                "signature matched in a single try."
            )
        else:
            sentences.append(f"No forgery rate was measured for your settings ({settings}).")
    return " ".join(sentences)


def is_guarded(store: LockedKeystore) -> bool:
    """One slot without a guard gives a thief all the tries that they want."""
    return all(slot.guarded for slot in store.slots)


def thefts(own: Strength | None, store: LockedKeystore, limit: int | None) -> dict[str, str]:
    """What a thief can do, by what they have. `limit` is the guard's tries, if it has told them."""
    slots, passphrase = store.slots, store.has_passphrase
    unseen, seen = _unseen(own, slots, passphrase), _seen(own, slots, passphrase)
    both = {"the keystore and the device secret": unseen, "both, and has seen you write": seen}
    if is_guarded(store):
        blind, forged = _within_tries(store, limit)
        both = {
            "the keystore and the device secret": blind,
            "both, and has seen you write": forged,
            "both, and the guard's database": unseen,
            "all three, and has seen you write": seen,
        }
    return {
        "the keystore alone": f"cannot open it: the device secret stands for {MAX_BITS:g} bits.",
        **both,
        "the recovery phrase": "gets every key at once, and with the keystore every stored secret.",
    }


def rates_within_tries(slot: SlotInfo) -> WithinTries | None:
    measurable = slot.guarded and not slot.custom_profile
    return within_tries(slot.profile_name, slot.strict, slot.channels) if measurable else None


def _within_tries(store: LockedKeystore, limit: int | None) -> tuple[str, str]:
    """A thief's chance under the guard: without having seen the writing, and with forgeries."""
    start = f"gets {limit or 'only a few'} tries, and then the guard locks."
    blind, forged = [start], [start]
    for settings, rates in {_settings(s): rates_within_tries(s) for s in store.slots}.items():
        if rates is None:
            blind.append(f"Their chance was not measured for your settings ({settings}).")
            forged.append(blind[-1])
            continue
        lead = f"At your settings ({settings}), the best {rates.tries}"
        tail = f"of other people's enrollments ({rates.source})."
        blind.append(f"{lead} blind guesses opened {rates.blind} {tail}")
        forged.append(f"{lead} forgeries opened {rates.forged} {tail}")
        if limit and limit > rates.tries:
            for sentences in (blind, forged):
                sentences.append("Your guard allows more tries, so the chance is higher.")
    notes = []
    if len(store.slots) > 1:
        notes.append("One try covers every slot, so the chances of your slots add up.")
    if store.has_passphrase:
        notes.append("They must also hit your passphrase within the same tries.")
    else:
        forged.append("Even a short passphrase would stand in their way: run 'biokey passphrase'.")
    return " ".join(blind + notes), " ".join(forged + notes)


def _unseen(own: Strength | None, slots: Sequence[SlotInfo], passphrase: bool) -> str:
    start = f"can guess your writing{' and passphrase' * passphrase} without limit."
    if own:
        return (
            f"{start} That is {bits_and_time(own.bits_if_both_stolen, slots)}, against your "
            f"weakest slot, old copies included. {own.advice}"
        )
    known = [figures for slot in slots if (figures := figures_for(slot))]
    if len(known) < len(slots):
        return f"{start} What that costs was not measured for your settings."
    worst = min(known, key=lambda figures: figures.low_bits)
    return (
        f"{start} These figures are for other people's signatures, not for you: the cheapest "
        f"attack cost {worst.median_bits:g} bits for the median writer, and at most "
        f"{worst.low_bits:g} for one writer in ten ({worst.source})."
    )


def _seen(own: Strength | None, slots: Sequence[SlotInfo], passphrase: bool) -> str:
    start = f"can forge it without limit, so the handwriting counts as 0 bits. {forgeries(slots)}"
    if not passphrase:
        return f"{start} A passphrase would stand in their way: run 'biokey passphrase'."
    if own and own.bits_if_seen >= 1:
        rating = f"as you rated it, {bits_and_time(own.bits_if_seen, slots)}"
    else:
        rating = (
            "you gave it no rating, so it counts as 0 bits" if own else "it counts as you rated it"
        )
    return f"{start} Only your passphrase stands in their way: {rating}."


def paragraph(text: str, indent: int = 0) -> str:
    margin = " " * indent
    return fill(
        text, WIDTH, initial_indent=margin, subsequent_indent=margin, break_on_hyphens=False
    )
