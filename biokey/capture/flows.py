"""What the pad asks for, and in which order: samples, an unlock, an enrollment."""

import secrets
from collections import deque
from collections.abc import Callable, Sequence
from typing import Protocol, TypeVar

from biokey.capture.conversation import Cancelled
from biokey.capture.pad import Pad, Prompt, sentence
from biokey.errors import InvalidArgument, InvalidInk, NoMatch, OddSample, WeakEnrollment
from biokey.extractor.enrollment import DEFAULT_NAME, MAX_SAMPLES
from biokey.extractor.helper import MAX_WRITINGS, is_name
from biokey.extractor.reproduction import writing_name
from biokey.extractor.strength import MAX_BITS, Strength
from biokey.ink.model import Ink

PACE = "Write at your usual pace. Size and position do not matter."
GUIDANCE = f"Write the same thing each time, at your usual pace. {Strength(MAX_BITS).advice}"
RESTART = {"restart": "Start over"}


class Enrolled(Protocol):
    @property
    def strength(self) -> Strength: ...


T = TypeVar("T")
E = TypeVar("E", bound=Enrolled)


class _Restart(Exception):
    """The user chose to enroll afresh. The argument, if any, says why."""


def capture_ink(
    count: int = 1,
    *,
    reason: str = "Record your handwriting",
    timeout: float | None = None,
    browser: Callable[[str], object] | None = None,
) -> list[Ink]:
    """Open the pad in the browser, and return `count` samples. Raises `Cancelled`."""
    with Pad(reason, timeout=timeout, browser=browser) as pad:
        return _collect(pad, Prompt("Write a sample", PACE), count)


def unlock_on_pad(
    pad: Pad,
    attempt: Callable[[dict[str, Ink]], T],
    *,
    writings: Sequence[str] = (DEFAULT_NAME,),
    require: int | None = None,
) -> T:
    """Return `attempt({name: ink})`, offering another try after each `NoMatch`."""
    return _unlock(pad, attempt, writings, require, Prompt("", PACE, submit="Unlock"))


def enroll_on_pad(
    pad: Pad,
    build: Callable[[dict[str, list[Ink]]], E],
    check: Callable[[E, dict[str, Ink]], object],
    *,
    writings: Sequence[str] = (DEFAULT_NAME,),
    require: int | None = None,
    samples: int = 6,
) -> E:
    """Return `build({name: samples})`, once `check(result, {name: ink})` has passed on new ink."""
    # What enrollment would refuse anyway is refused before the user has written anything.
    writings = [writing_name(name) for name in writings]
    if len(set(filter(is_name, writings))) < len(writings) or len(writings) > MAX_WRITINGS:
        raise InvalidArgument(f"give at most {MAX_WRITINGS} writings, each a short name of its own")
    _required(writings, require)

    def enroll(note: str) -> E:
        collected = {}
        for name in writings:
            collected[name] = _collect(pad, Prompt(_title(name), GUIDANCE, note), samples)
            note = ""
        result = _build(pad, build, collected)
        if pad.choose(_strength_prompt(result.strength)) == "restart":
            raise _Restart
        hint = "One real unlock, to be sure that it works. Nothing is saved until it does."
        test = Prompt("", hint, submit="Unlock", actions=RESTART)
        _unlock(pad, lambda ink: check(result, ink), writings, require, test)
        return result

    note = ""
    while True:
        try:
            return enroll(note)
        except _Restart as restart:
            note = str(restart)


def check_count(count: int) -> None:
    if not 1 <= count <= MAX_SAMPLES:
        raise InvalidArgument(f"the pad takes 1 to {MAX_SAMPLES} samples, not {count}")


def _collect(pad: Pad, prompt: Prompt, count: int) -> list[Ink]:
    check_count(count)
    samples: list[Ink] = []
    while len(samples) < count:
        answer = pad.write(
            prompt._replace(
                progress=(len(samples) + 1, count),
                submit="Next" if len(samples) + 1 < count else "Done",
                actions={"back": "Back"} if samples else {},
            )
        )
        if isinstance(answer, Ink):
            samples.append(answer)
        else:
            samples.pop()
        prompt = prompt._replace(note="")
    return samples


def _build(
    pad: Pad, build: Callable[[dict[str, list[Ink]]], E], collected: dict[str, list[Ink]]
) -> E:
    while True:
        try:
            return build(collected)
        except OddSample as odd:
            name = odd.writing or next(iter(collected))
            group, number = collected[name], odd.index + 1
            note = sentence(str(odd))
            prompt = Prompt(_title(name), PACE, note, (number, len(group)), actions=RESTART)
            answer = pad.write(prompt)
            if not isinstance(answer, Ink):
                raise _Restart from None
            group[odd.index] = answer
        except (WeakEnrollment, InvalidInk) as error:
            raise _Restart(f"{sentence(str(error))} Please start again.") from None


def _unlock(
    pad: Pad,
    attempt: Callable[[dict[str, Ink]], T],
    writings: Sequence[str],
    require: int | None,
    prompt: Prompt,
) -> T:
    count = _required(writings, require)
    order = deque(writings)
    if count < len(order):
        # At random, so that an onlooker who saw one unlock may be asked for something else.
        secrets.SystemRandom().shuffle(order)
        prompt = prompt._replace(actions={**prompt.actions, "other": "Write another"})
    missed: NoMatch | None = None
    while True:
        try:
            return attempt(_write_some(pad, prompt, order, count))
        except InvalidInk as error:
            note = f"{sentence(str(error))} Please write it again."
        except NoMatch as error:
            note = "That did not match. Try again, the way you first wrote it."
            if missed:
                note += " If you gave a passphrase, that could be wrong instead."
            missed = error
        except Cancelled as error:
            if missed:
                raise NoMatch(f"{missed} ({error})") from None
            raise
        prompt = prompt._replace(note=note)


def _write_some(pad: Pad, prompt: Prompt, order: deque[str], count: int) -> dict[str, Ink]:
    """Ink for the first `count` of `order`. A writing that the user passes over goes to its end."""
    written: dict[str, Ink] = {}
    while len(written) < count:
        name = order[len(written)]
        answer = pad.write(
            prompt._replace(
                title=_title(name),
                progress=(len(written) + 1, count),
                counting="Writing",
                submit="Next" if len(written) + 1 < count else prompt.submit,
            )
        )
        if isinstance(answer, Ink):
            written[name] = answer
        elif answer == "restart":
            raise _Restart
        else:
            order.remove(name)
            order.append(name)
        prompt = prompt._replace(note="")
    return written


def _required(writings: Sequence[str], require: int | None) -> int:
    count = len(writings) if require is None else require
    if not 1 <= count <= len(writings):
        raise InvalidArgument(f"cannot require {count} of {len(writings)} writings")
    return count


def _title(name: str) -> str:
    return "Write your signature" if name == DEFAULT_NAME else f"Write your “{name}”"


def _strength_prompt(strength: Strength) -> Prompt:
    facts = (
        ("If someone copies your keystore", guesses(strength.bits_with_device_secret)),
        ("If they take your device secret too", guesses(strength.bits_if_both_stolen)),
        ("If they have also seen you write it", guesses(strength.bits_if_seen)),
    )
    title = "This writing is weak" if strength.weak else "What this protects against"
    return Prompt(title, strength.advice, facts=facts, submit="Continue", actions=RESTART)


def guesses(bits: float) -> str:
    """Bits as a number of guesses, always rounded down."""
    if bits < 1:
        return "Count on no protection (0 bits)"
    if bits >= MAX_BITS:
        return f"Far too many guesses for anyone ({bits:.0f} bits)"
    digits = str(2 ** int(bits))
    group = min((len(digits) - 1) // 3, 4)
    leading = int(digits[0].ljust(len(digits) - 3 * group, "0"))
    unit = ("", " thousand", " million", " billion", " trillion")[group]
    return f"About {leading:,}{unit} guesses ({int(bits)} bits)"
