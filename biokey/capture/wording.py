"""What the pad says: headings, advice, what went wrong, and what an enrollment protects against."""

from collections.abc import Sequence

from biokey.capture.pad import Fact, Prompt
from biokey.extractor.body import DEFAULT_WRITING
from biokey.extractor.strength import MAX_BITS, Settings, Strength
from biokey.extractor.stretch import Stretch
from biokey.hashing.figures import HARDWARE, measured, time_to_break
from biokey.text import counted

PACE = "Write at your usual pace. Size and position do not matter."
SAME_EACH_TIME = "Write the same thing each time, at your usual pace."
KEEP_IT_SECRET = "Keep it to yourself: what others have seen you write protects far less."
TOO_EARLY = "After several misses the guard makes you wait, so that try was not judged."
TERMS = (
    "The keystore is the file that holds your keys, locked. The device secret is a random key that "
    "is kept apart from it, so that a stolen backup opens nothing. A stolen laptop usually has "
    f"both. Each bit doubles the thief's work. Times are for {HARDWARE}."
)


def title(name: str, writings: Sequence[str]) -> str:
    """Empty for a lone writing under the default name, which says nothing of what is written."""
    return "" if list(writings) == [DEFAULT_WRITING] else f"Write your “{name}”"


def enrolling_prompt(name: str, writings: Sequence[str]) -> Prompt:
    heading = title(name, writings)
    # The user chose a signature, and needs no advice on it.
    if heading and DEFAULT_WRITING in name:
        return Prompt(heading, SAME_EACH_TIME)
    heading = heading or "Write secret words, or draw"
    return Prompt(heading, f"{SAME_EACH_TIME} {KEEP_IT_SECRET}")


def test_prompt(name: str, writings: Sequence[str]) -> Prompt:
    what = f"your “{name}”" if title(name, writings) else "it"
    return Prompt(
        f"Test unlock: write {what} once more",
        "Your samples are complete. This checks that they open, before anything is saved.",
        progress=(writings.index(name) + 1, len(writings)),
        counting="Test",
        submit="Unlock",
    )


def miss(*, has_passphrase: bool = False, can_retype: bool = False) -> str:
    if can_retype:
        return "The writing or the passphrase did not match. Write again, or retype the passphrase."
    if has_passphrase:
        return "The writing or the passphrase did not match. Try again."
    return "That did not match. Try again, the way you first wrote it."


def tries(left: int | None) -> str:
    if left is None:
        return ""
    return f"{counted(left, 'try is', 'tries are')} left before the guard locks."


def strength_prompt(strength: Strength) -> Prompt:
    """The user's own figure first, then what each other theft would cost."""
    settings = strength.settings
    stretch = settings.stretch if settings else Stretch.DEFAULT

    def cost(bits: float) -> str:
        if bits < 1:
            return "0 bits: count on no protection"
        time = time_to_break(bits, memory_kib=stretch.memory_kib, passes=stretch.iterations)
        return f"{_bits(bits)}: {'cannot be guessed' if bits >= MAX_BITS else f'{time} to break'}"

    if_seen = cost(strength.bits_if_seen)
    if strength.has_passphrase and strength.bits_if_seen < 1:
        if_seen = "Only your passphrase stops them. Its strength is unknown, so it counts as 0 bits"
    facts: list[Fact] = [
        ("If a thief has your keystore and your device secret", cost(strength.bits_if_both_stolen)),
        ("If they have also seen you write", if_seen),
        ("If they have the keystore alone", cost(strength.bits_with_device_secret)),
        ("A practised forger's single try", _forgeries(settings)),
    ]
    if settings and "pressure" in settings.channels:
        facts.append(("To unlock, you will need", "A pen that reports pressure, as this one does"))
    verdict = "This writing is weak" if strength.weak else "Your writing's strength"
    return Prompt(
        f"{verdict}: {_bits(strength.handwriting_bits)}",
        strength.advice,
        facts=tuple(facts),
        footnote=TERMS,
        submit="Continue",
    )


def _bits(bits: float) -> str:
    return counted(int(bits), "bit")


def _forgeries(settings: Settings | None) -> str:
    figures = settings and measured(settings.profile, settings.strict, settings.channels)
    if not figures:
        return "Not measured for these settings"
    return f"Matched in {figures.forgers} of tries on other people's signatures, at these settings"
