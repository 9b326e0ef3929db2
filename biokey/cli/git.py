"""`biokey git-setup`, and `biokey -Y sign`, which git runs in place of ssh-keygen."""

import getopt
import io
import os
import shutil
import sysconfig
from contextlib import suppress

import click

from biokey.cli import options, protection, streams, terminal
from biokey.cli.access import KeystoreAccess, unlock_options
from biokey.cli.agent import ask_passphrase
from biokey.cli.hints import explained
from biokey.cli.pubkey import label_option, obtain_public_key
from biokey.errors import BiokeyError
from biokey.integrations import git, ssh, sshsig

MAX_PAYLOAD = 64 * 1024 * 1024  # Bytes in a commit or a tag. Their files are not part of them.
MAX_KEY_FILE = 64 * 1024  # Bytes.

# git passes no options on, so the places of the keystore's files are kept in its settings.
_PLACES = {"biokey.keystore": "BIOKEY_KEYSTORE", "biokey.deviceSecret": "BIOKEY_DEVICE_SECRET"}


@options.command()
@click.option("--global", "everywhere", is_flag=True, help="for all your repositories")
@label_option
@unlock_options
def git_setup_command(access: KeystoreAccess, everywhere: bool, label: str) -> None:
    """Have git sign commits and tags by hand.

    Each commit and tag then opens the pad, which shows its subject. Your key is added
    to git's allowed signers, so that git can verify them.

    \b
    examples:
      biokey git-setup             (this repository)
      biokey git-setup --global
    """
    if not everywhere:
        try:
            git.check_repository()
        except git.GitError as error:
            raise BiokeyError(f"{error}. Run this in a repository, or with --global") from None
    config = git.Config(everywhere=everywhere)
    signers, address = config.signers_file(), git.committer_address()
    key = ssh.public_line(obtain_public_key(access, "ed25519", label))
    scripts = sysconfig.get_path("scripts")
    program = "biokey" if shutil.which("biokey") else shutil.which("biokey", path=scripts)
    if program is None:
        raise BiokeyError("git would not find the biokey command: put its folder on PATH")
    settings = {
        "gpg.format": "ssh",
        "gpg.ssh.program": program,
        "user.signingkey": f"key::{key}",
        "commit.gpgSign": "true",
        "tag.gpgSign": "true",  # forceSignAnnotated would leave `git tag -a` unsigned.
    }
    if not config.get("gpg.ssh.allowedSignersFile"):
        settings["gpg.ssh.allowedSignersFile"] = str(signers)
    given = access.keystore, access.device_secret
    for (name, variable), option in zip(_PLACES.items(), given, strict=True):
        if place := option or os.environ.get(variable):
            settings[name] = os.path.abspath(place)
        elif config.get(name):  # An empty value stands for the usual place.
            settings[name] = ""

    if os.path.exists(signers):
        protection.check_output(str(signers), force=True)
    git.allow_signer(signers, address, key)
    for name, value in settings.items():
        if (before := config.get(name)) not in (None, value):
            terminal.say(f"Replaced {name}, which was: {before}")
        config.set(name, value)
    where = "all your repositories" if everywhere else "this repository"
    access.done(f"git now signs commits and tags by hand, in {where}.")
    terminal.say(f"It trusts your key for {address}, through {signers}.")
    terminal.say(f"For GitHub or GitLab, add this as a signing key: {key}")


def sign_for_git(arguments: list[str]) -> int:
    """Do as `ssh-keygen -Y sign -n NAMESPACE -f KEY [FILE]`. Other keys are left to ssh-keygen."""
    try:
        pairs, files = getopt.getopt(arguments, "Y:n:f:U")
    except getopt.GetoptError:
        return git.run_ssh_keygen(arguments)
    given = dict(pairs)
    if len(files) > 1 or not {"-n", "-f"} <= given.keys():
        return git.run_ssh_keygen(arguments)
    keystore, device_secret = (
        os.environ.get(variable) or git.Config().get(name, "--type=path") or None
        for name, variable in _PLACES.items()
    )
    # git holds standard error back until the end, and the pad's address is needed before that.
    access = KeystoreAccess(
        keystore, device_secret, ask=ask_passphrase, announce=terminal.say_directly
    )
    with access:
        try:
            label = _label_of(given["-f"], access)
        except (BiokeyError, OSError) as cause:
            if status := git.run_ssh_keygen(arguments):
                terminal.say(f"biokey left this to ssh-keygen, because {explained(cause)}")
            return status
        _sign(access, label, given["-n"], files[0] if files else "-")
    return 0


def _label_of(key_file: str, access: KeystoreAccess) -> str:
    publics: list[bytes] = []
    with suppress(BiokeyError):
        publics = ssh.parse_public_keys(streams.read_text(key_file, MAX_KEY_FILE, "a key"))
    if not publics:
        raise BiokeyError("user.signingkey is no Ed25519 public key: biokey git-setup sets one")
    for (kind, label), public in access.store.public_keys.items():
        if (kind, public) == ("ed25519", publics[0]):
            return label
    raise BiokeyError("user.signingkey is not in the keystore: biokey git-setup sets one that is")


def _sign(access: KeystoreAccess, label: str, namespace: str, file: str) -> None:
    sshsig.encode_namespace(namespace)
    payload = streams.read_input(file, MAX_PAYLOAD, "a commit or a tag")
    reason, facts = git.describe(payload)
    facts.append(("Folder", os.getcwd()) if namespace == "git" else ("Namespace", namespace))
    with (
        streams.open_output("-" if file == "-" else f"{file}.sig") as target,
        access.unlock(reason, facts) as unlocked,
    ):
        signature = sshsig.sign(unlocked.keys.ed25519(label), io.BytesIO(payload), namespace)
        target.write(signature.encode())
    access.outcome = "Signed. git has the signature."
