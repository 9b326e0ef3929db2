"""What the pad asks for, and in which order: samples, an unlock, an enrollment."""

import secrets
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from string import ascii_lowercase
from time import monotonic
from typing import Protocol, TypeVar

from biokey.capture import wording
from biokey.capture.conversation import Cancelled
from biokey.capture.pad import Pad, Prompt, sentence, write_again
from biokey.errors import (
    GuardWaiting,
    InvalidArgument,
    InvalidInk,
    NoMatch,
    OddSample,
    WeakEnrollment,
)
from biokey.extractor.body import DEFAULT_WRITING, MAX_WRITINGS
from biokey.extractor.enrollment import MAX_SAMPLES
from biokey.extractor.reproduction import writing_name
from biokey.extractor.strength import Strength
from biokey.ink.model import Ink

RESTART = {"restart": "Start over"}

Samples = dict[str, list[Ink]]  # By the name of their writing.


class Enrolled(Protocol):
    @property
    def strength(self) -> Strength: ...


T = TypeVar("T")
E = TypeVar("E", bound=Enrolled)


def capture_ink(
    count: int = 1,
    *,
    reason: str = "Record your handwriting",
    timeout: float | None = None,
    browser: Callable[[str], object] | None = None,
) -> list[Ink]:
    """Open the pad in the browser, and return `count` samples. Raises `Cancelled`."""
    with Pad(reason, timeout=timeout, browser=browser) as pad:
        return collect_on_pad(pad, count)


def collect_on_pad(pad: Pad, count: int, prompt: Prompt | None = None) -> list[Ink]:
    """Return `count` samples. The user can step back to write one again."""
    check_count(count)
    prompt = prompt or Prompt("Write a sample", wording.PACE)
    samples: list[Ink] = []
    while len(samples) < count:
        answer = pad.write(
            prompt._replace(
                progress=(len(samples) + 1, count),
                submit="Next" if len(samples) + 1 < count else "Done",
                actions={"back": "Redo the last"} if samples else {},
                held=prompt.held + len(samples),
            )
        )
        if isinstance(answer, Ink):
            samples.append(answer)
        else:
            samples.pop()
        prompt = prompt._replace(note="")
    return samples


def check_count(count: int) -> None:
    if not 1 <= count <= MAX_SAMPLES:
        raise InvalidArgument(f"the pad takes 1 to {MAX_SAMPLES} samples, not {count}")


def unlock_on_pad(
    pad: Pad,
    attempt: Callable[[dict[str, Ink]], T],
    *,
    writings: Sequence[str] = (DEFAULT_WRITING,),
    require: int | None = None,
    has_passphrase: bool = False,
    retype_passphrase: Callable[[], object] | None = None,
    tries_left: int | None = None,
    wait: float = 0.0,
) -> T:
    """Return `attempt({name: ink})`, offering another try after each `NoMatch`.

    With `retype_passphrase`, a miss also offers to call it, and to try the same ink again.
    Under a guard, `tries_left` and `wait` say how things stand before the first try.
    """
    count = _required(writings, require)
    order = deque(writings)
    prompt = _limited(Prompt("", wording.PACE), tries_left, wait)
    if count < len(order):
        # At random, so that an onlooker who saw one unlock may be asked for something else.
        secrets.SystemRandom().shuffle(order)
        prompt = prompt._replace(actions={"other": "Skip this writing"})
    missed: NoMatch | None = None
    written: dict[str, Ink] = {}
    while True:
        try:
            if fresh := _write_some(pad, prompt, order, count):
                written = fresh
            elif retype_passphrase:
                pad.tell("Go to your terminal", "Type the passphrase there, then come back here.")
                retype_passphrase()
            return attempt(written)
        except InvalidInk as error:
            prompt = prompt._replace(note=write_again(error))
        except GuardWaiting as error:
            prompt = prompt._replace(note=wording.TOO_EARLY, ready_at=monotonic() + error.seconds)
        except NoMatch as error:
            if error.tries_left == 0:
                raise
            missed = error
            note = wording.miss(has_passphrase=has_passphrase, can_retype=bool(retype_passphrase))
            prompt = _limited(prompt._replace(note=note), error.tries_left, error.wait)
            if retype_passphrase:
                prompt = prompt._replace(actions={**prompt.actions, "retype": "Retype passphrase"})
        except Cancelled as error:
            if missed:
                raise NoMatch(f"{missed} ({error})", missed.tries_left, missed.wait) from None
            raise


def _limited(prompt: Prompt, tries_left: int | None, wait: float) -> Prompt:
    return prompt._replace(limit=wording.tries(tries_left), ready_at=monotonic() + wait)


def _write_some(pad: Pad, prompt: Prompt, order: deque[str], count: int) -> dict[str, Ink]:
    """Ink for the first `count` of `order`, or none if the user would retype the passphrase.

    A writing that the user skips goes to the end of `order`.
    """
    written: dict[str, Ink] = {}
    while len(written) < count:
        name = order[len(written)]
        answer = pad.write(
            prompt._replace(
                title=wording.title(name, order) or "Write what you enrolled",
                progress=(len(written) + 1, count),
                counting="Writing",
                submit="Next" if len(written) + 1 < count else "Unlock",
                held=len(written),
            )
        )
        if isinstance(answer, Ink):
            written[name] = answer
        elif answer == "other":
            order.remove(name)
            order.append(name)
        else:
            return {}
        prompt = prompt._replace(note="")
    return written


def enroll_on_pad(
    pad: Pad,
    build: Callable[[Samples], E],
    check: Callable[[E, dict[str, Ink]], object],
    *,
    writings: Sequence[str] = (DEFAULT_WRITING,),
    require: int | None = None,
    samples: int = 6,
    screen: Callable[[Samples], object] | None = None,
) -> E:
    """Return `build({name: samples})`, once `check(result, {name: ink})` has passed on new ink.

    `screen` gets the samples so far after each writing, and raises what `build` would raise later.
    Either way, only the sample or the writing that was refused is asked for again.
    """
    # What enrollment would refuse anyway is refused before the user has written anything.
    writings = [writing_name(name) for name in writings]
    if len(set(writings)) < len(writings) or len(writings) > MAX_WRITINGS:
        raise InvalidArgument(f"give at most {MAX_WRITINGS} writings, each a short name of its own")
    enrolling = _Enrolling(pad, writings, _required(writings, require), samples)
    while True:
        for name in writings:
            if name not in enrolling.collected:
                enrolling.collect(name)
                if screen:
                    enrolling.until_accepted(screen)
        result = enrolling.until_accepted(build)
        if enrolling.confirm(result.strength) and enrolling.test(partial(check, result)):
            return result


class _Enrolling:
    """The samples of an enrollment under way, and the screens that add to them or replace them."""

    def __init__(self, pad: Pad, writings: list[str], require: int, count: int) -> None:
        self.collected: Samples = {}
        self._pad = pad
        self._writings = writings
        self._require = require
        self._count = count

    def collect(self, name: str, note: str = "") -> None:
        self.collected.pop(name, None)
        prompt = wording.enrolling_prompt(name, self._writings)._replace(note=note, held=self._held)
        self.collected[name] = collect_on_pad(self._pad, self._count, prompt)

    def until_accepted(self, judge: Callable[[Samples], T]) -> T:
        """Return `judge(samples)`, asking again for whatever it refuses."""
        while True:
            names = [name for name in self._writings if name in self.collected]
            try:
                return judge({name: self.collected[name] for name in names})
            except OddSample as odd:
                self._replace_sample(odd.writing or names[0], odd.index, sentence(str(odd)))
            except (WeakEnrollment, InvalidInk) as error:
                note = sentence(str(error))
                name = getattr(error, "writing", "") or self._choose_writing(names, note)
                self.collect(name, f"{note} Please start this writing again.")

    def confirm(self, strength: Strength) -> bool:
        """Show the strength. If the user would rather write something else, drop that writing."""
        prompt = wording.strength_prompt(strength)._replace(held=self._held)
        while self._pad.choose(prompt._replace(actions=self._redo_actions)) != "submit":
            if self._drop_a_writing():
                return False
        return True

    def test(self, check: Callable[[dict[str, Ink]], object]) -> bool:
        """Unlock with new ink of every writing. If the user gives one up, drop that writing."""
        passed: dict[str, Ink] = {}
        for name in self._writings:
            prompt = wording.test_prompt(name, self._writings)
            prompt = prompt._replace(actions=self._redo_actions, held=self._held)
            tries = 0
            while name not in passed:
                answer = self._pad.write(prompt)
                if not isinstance(answer, Ink):
                    if self._drop_a_writing():
                        return False
                    continue
                tries += 1
                try:
                    check({name: answer} | self._companions(name, passed, tries))
                    passed[name] = answer
                except InvalidInk as error:
                    prompt = prompt._replace(note=write_again(error))
                except NoMatch:
                    prompt = prompt._replace(note=wording.miss())
        return True

    def _companions(self, name: str, passed: dict[str, Ink], tries: int) -> dict[str, Ink]:
        """Just enough other writings for `name` to decide the unlock.

        Ink that has passed comes first, so the last test is on new ink alone. Enrolled samples
        stand in for the rest, another at each try in case one of them is poor.
        """
        untested = [other for other in self._writings if other not in passed and other != name]
        inks = passed | {other: self.collected[other][tries % self._count] for other in untested}
        return dict(list(inks.items())[: self._require - 1])

    def _replace_sample(self, name: str, index: int, note: str) -> None:
        title = wording.title(name, self._writings) or "Write it once more"
        prompt = Prompt(title, wording.PACE, note, progress=(index + 1, self._count))
        prompt = prompt._replace(actions=self._redo_actions, held=self._held)
        answer = self._pad.write(prompt)
        if isinstance(answer, Ink):
            self.collected[name][index] = answer
        elif chosen := self._choose_writing(list(self.collected), "", keep=True):
            self.collect(chosen)

    def _choose_writing(self, names: list[str], note: str, *, keep: bool = False) -> str:
        """Which writing to redo. With `keep`, the user may choose none, which gives ""."""
        if len(names) == 1 and not (keep and len(self._writings) > 1):
            return names[0]
        choices = dict(zip(ascii_lowercase, names, strict=False))
        actions = {letter: f"Redo “{name}”" for letter, name in choices.items()}
        if not keep:
            choices["submit"] = names[-1]
        prompt = Prompt(
            "Which writing will you redo?",
            "The others are kept.",
            note,
            submit="Keep them all" if keep else actions.popitem()[1],
            actions=actions,
            held=self._held,
        )
        return choices.get(self._pad.choose(prompt), "")

    def _drop_a_writing(self) -> bool:
        name = self._choose_writing(self._writings, "", keep=True)
        return self.collected.pop(name, None) is not None

    @property
    def _redo_actions(self) -> dict[str, str]:
        return RESTART if len(self._writings) == 1 else {"redo": "Redo a writing"}

    @property
    def _held(self) -> int:
        return sum(map(len, self.collected.values()))


def _required(writings: Sequence[str], require: int | None) -> int:
    count = len(writings) if require is None else require
    if not 1 <= count <= len(writings):
        raise InvalidArgument(f"cannot require {count} of {len(writings)} writings")
    return count
