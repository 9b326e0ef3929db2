"""`biokey completion`. The scripts ask biokey at each Tab, so they never go out of date."""

from argparse import SUPPRESS, ArgumentParser, Namespace

from biokey.cli.commands import TABLE
from biokey.cli.parser import load

# Each script passes the words up to the cursor. No answer means that a file's name goes there.
SCRIPTS = {
    "bash": """\
_biokey() {
    local IFS=$'\\n'
    COMPREPLY=($(biokey completion bash --line="${COMP_LINE:0:COMP_POINT}" 2>/dev/null))
}
complete -o default -F _biokey biokey
""",
    "zsh": """\
#compdef biokey
_biokey() {
    local -a found
    found=(${(f)"$(biokey completion zsh --line="${words[1,CURRENT]}" 2>/dev/null)"})
    if (( $#found )); then compadd -a found; else _files; fi
}
if [[ $funcstack[1] == _biokey ]]; then _biokey; else compdef _biokey biokey; fi
""",
    "fish": """\
function __biokey_words
    biokey completion fish --line=(commandline -cp | string collect) 2>/dev/null
    or __fish_complete_path (commandline -ct)
end
complete -c biokey -f -a '(__biokey_words)'
""",
}

EXAMPLES = """\
to install:
  bash, in ~/.bashrc:                 eval "$(biokey completion bash)"
  zsh, in ~/.zshrc after compinit:    eval "$(biokey completion zsh)"
  fish, in config.fish:               biokey completion fish | source"""


def configure_completion(parser: ArgumentParser) -> None:
    parser.epilog = EXAMPLES
    parser.add_argument("shell", choices=list(SCRIPTS), help="your shell")
    parser.add_argument("--line", help=SUPPRESS)


def run_completion(args: Namespace) -> int:
    if args.line is None:
        print(SCRIPTS[args.shell], end="")
        return 0
    *before, current = args.line.lstrip().split(" ")
    found = [
        word for word in _choices([*filter(None, before)][1:], current) if word.startswith(current)
    ]
    print(*found, sep="\n", end="\n" if found else "")
    return 0 if found else 1


def _choices(before: list[str], current: str) -> list[str]:
    if not before or before == ["help"]:
        return ["--help", "--version"] if current.startswith("-") else list(TABLE)
    if before[0] not in TABLE:
        return []
    parser, _ = load(before[0])
    for word in before[1:]:
        parser = parser.actions.get(word, parser)
    option = parser._option_string_actions.get(before[-1])
    if option and option.nargs != 0:
        return [str(choice) for choice in option.choices or ()]
    shown = [action for action in parser._actions if action.help != SUPPRESS]
    if current.startswith("-"):
        return [name for action in shown for name in action.option_strings]
    words = [str(c) for action in shown if not action.option_strings for c in action.choices or ()]
    return [] if set(words) & set(before[1:]) else words
