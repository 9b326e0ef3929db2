"""What git asks to have signed, and the settings that make it ask biokey."""

import os
import re
import subprocess
from pathlib import Path

from biokey.errors import BiokeyError, InvalidArgument

# An address that an allowed signers file reads as itself, and not as a pattern, list or comment.
_PLAIN_ADDRESS = re.compile(r'[^\s",*?!#]+')
_NOT_SET = 1  # The exit status of `git config` for a setting that has no value.
_FATAL = 128  # And of `git var` for a user with no name or address.


class GitError(BiokeyError):
    """git is not installed, or it refused."""


def describe(payload: bytes) -> tuple[str, list[tuple[str, str]]]:
    """A title and facts for the commit, tag or push certificate that is to be signed."""
    head, _, body = payload.partition(b"\n\n")
    fields: dict[bytes, bytes] = {}
    for line in head.split(b"\n"):
        name, _, value = line.partition(b" ")
        fields.setdefault(name, value)

    def text(value: bytes) -> str:
        try:
            decoded = value.decode(fields.get(b"encoding", b"utf-8").decode(), "replace")
        except (LookupError, ValueError):  # git knows encodings that Python does not.
            decoded = value.decode(errors="replace")
        return decoded.strip().replace("\n", " ")

    def person(role: bytes) -> str:
        return text(fields.get(role, b"").rsplit(b" ", 2)[0])  # Without the time and its zone.

    subject = text(body.lstrip(b"\n").partition(b"\n\n")[0])
    if payload.startswith(b"tree "):
        return "Sign a git commit", [("Subject", subject), ("Author", person(b"author"))]
    if payload.startswith(b"object "):
        return "Sign a git tag", [
            ("Tag", text(fields.get(b"tag", b""))),
            ("Subject", subject),
            ("Object", text(fields[b"object"])),
        ]
    if payload.startswith(b"certificate version "):
        references = b", ".join(line.rpartition(b" ")[2] for line in body.splitlines())
        return "Sign a git push", [
            ("To", text(fields.get(b"pushee", b""))),
            ("Updates", text(references)),
        ]
    return "Sign for git", [("Content", f"{len(payload):,} bytes that biokey cannot decode")]


class Config:
    """The settings of the current repository, or with `everywhere` of all the user's."""

    def __init__(self, *, everywhere: bool = False) -> None:
        self._everywhere = everywhere

    def get(self, name: str, *options: str) -> str | None:
        """The value in force. A repository inherits the user's settings."""
        scope = ["--global", "--includes"] if self._everywhere else []
        return _git("config", *scope, *options, "--get", name, absent=_NOT_SET)

    def set(self, name: str, value: str) -> None:
        _git("config", "--global" if self._everywhere else "--local", "--replace-all", name, value)

    def signers_file(self) -> Path:
        """The file of allowed signers that is in use, or else the place for a new one."""
        if configured := self.get("gpg.ssh.allowedSignersFile", "--type=path"):
            if os.path.isabs(configured):
                return Path(configured)
            if self._everywhere:
                raise GitError(f"each repository has its own {configured}: set them up one by one")
            return Path(_git("rev-parse", "--show-toplevel") or "", configured)
        # Not in the repository, whose settings would name the wrong place once it is moved.
        folder = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git")
        return folder.absolute() / "allowed_signers"


def check_repository() -> None:
    """Raise `GitError` outside a repository."""
    _git("rev-parse", "--git-dir")


def committer_address() -> str:
    """The address that git puts on this user's commits."""
    found = re.search("<(.*)>", _git("var", "GIT_COMMITTER_IDENT", absent=_FATAL) or "")
    if not found or not _PLAIN_ADDRESS.fullmatch(found[1]):
        raise InvalidArgument(
            "set git's user.name, and user.email to a plain address such as me@example.org"
        )
    return found[1]


def allow_signer(path: Path, address: str, key_line: str) -> None:
    """Add a key to a file of allowed signers, for git alone, unless it is there already."""
    line = os.fsencode(f'{address} namespaces="git" {key_line}')
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path, "a+b") as file:
        file.seek(0)
        existing = file.read()
        if line not in existing.splitlines():
            unfinished = existing and not existing.endswith(b"\n")
            file.write((b"\n" if unfinished else b"") + line + b"\n")


def run_ssh_keygen(arguments: list[str]) -> int:
    """Verify, or sign with another key, just as git would have done without biokey."""
    try:
        return subprocess.call(["ssh-keygen", *arguments])
    except FileNotFoundError:
        raise GitError("git needs OpenSSH's ssh-keygen for this, and it is not on PATH") from None


def _git(*arguments: str, absent: int | None = None) -> str | None:
    """What git prints, or None if it exits with the status `absent`."""
    try:
        done = subprocess.run(["git", *arguments], stdin=subprocess.DEVNULL, capture_output=True)
    except FileNotFoundError:
        raise GitError("git is not installed, or not on PATH") from None
    if done.returncode == absent:
        return None
    if done.returncode:
        cause = os.fsdecode(done.stderr).strip().rpartition("\n")[2].removeprefix("fatal: ")
        raise GitError(f"git says: {cause}")
    return os.fsdecode(done.stdout).removesuffix("\n")
