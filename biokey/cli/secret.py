"""`biokey secret`: named secrets, such as an existing seed or key."""

from __future__ import annotations

import sys
from argparse import ArgumentParser, Namespace

from biokey import files
from biokey.cli import common
from biokey.cli.parser import add_actions
from biokey.errors import InvalidArgument

EXAMPLES = """\
examples:
  biokey secret set api-token                 type it, without echo
  biokey secret set old-key --from key.pem
  biokey secret get api-token

Stored secrets live in the keystore's file alone, so back it up."""


def configure_secret(parser: ArgumentParser) -> None:
    parser.epilog = EXAMPLES
    listing, put, get, remove = add_actions(
        parser,
        list="print the names, without handwriting",
        set="store a secret, from standard input or a file",
        get="print a secret",
        remove="remove a secret",
    )
    common.add_keystore_options(listing)
    put.add_argument("--from", dest="source", metavar="FILE", help="read the secret here")
    put.add_argument("--force", action="store_true", help="replace a secret of this name")
    get.add_argument("-o", "--output", metavar="FILE", help="write it to this new private file")
    for action in (put, get, remove):
        action.add_argument("name", metavar="NAME", help="the secret's name")
        common.add_unlock_options(action)


def run_secret(args: Namespace) -> None:
    from biokey.keystore.contents import MAX_SECRET, clean_name
    from biokey.keystore.errors import NoSuchSecret

    store = common.open_keystore(args)
    if args.action == "list":
        sys.stdout.writelines(f"{name}\n" for name in sorted(store.secret_names))
        return
    name = clean_name(args.name, "secret's name")
    if args.action == "set":
        if name in store.secret_names and not args.force:
            raise InvalidArgument(f"a secret named {name!r} exists already: --force replaces it")
        if args.source in (None, "-"):
            value = common.read_hidden(f"Secret {name!r}: ", MAX_SECRET)
        else:
            value = files.read_limited(args.source, MAX_SECRET, "a secret")
        if not value:  # Most likely the command before it in the pipe has failed.
            raise InvalidArgument("the secret is empty: give it on standard input, or with --from")
        with common.unlock(args, f"Store the secret {name!r}", store) as unlocked:
            unlocked.put_secret(name, value, replace=args.force)
        common.backup_notice(store)
    elif name not in store.secret_names:
        raise NoSuchSecret(f"no secret is named {name!r}: see 'biokey secret list'")
    elif args.action == "remove":
        with common.unlock(args, f"Remove the secret {name!r}", store) as unlocked:
            unlocked.delete_secret(name)
        common.say(f"Removed {name!r}. Old copies of the file still hold it.")
    else:
        if args.output:
            files.refuse_existing(args.output)
        with common.unlock(args, f"Reveal the secret {name!r}", store) as unlocked:
            _emit(unlocked.get_secret(name), args.output)


def _emit(value: bytes, output: str | None) -> None:
    if output:
        files.write_private(output, value)
    elif not sys.stdout.isatty():
        sys.stdout.buffer.write(value)
    elif (text := value.decode(errors="surrogateescape")) and "".join(text.split()).isprintable():
        print(text.rstrip("\n"))
    else:
        raise InvalidArgument("this secret is not plain text: redirect the output, or pass -o")
