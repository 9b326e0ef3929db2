"""Every command: its name, its module in this package, and its line in `biokey --help`.

A command `some-name` has `configure_some_name(parser)` and `run_some_name(args)` in its module,
which is imported only when that command runs. `run_` returns the exit status, or None for 0.
"""

COMMANDS: dict[str, dict[str, tuple[str, str]]] = {
    "Start here": {
        "demo": ("demo", "see it work, on synthetic ink"),
        "enroll": ("enroll", "make a keystore that your handwriting opens"),
        "inspect": ("inspect", "show the keystore, and what each kind of theft costs"),
    },
    "Use your keys": {
        "derive": ("derive", "print a symmetric key"),
        "pubkey": ("pubkey", "print a public key"),
        "sign": ("sign", "sign a file, in the SSH signature format"),
        "verify": ("sign", "check a file's signature"),
        "encrypt": ("encrypt", "encrypt a file, in the age format"),
        "decrypt": ("encrypt", "decrypt a file"),
        "ssh-add": ("ssh_add", "load your key into ssh-agent"),
        "wallet": ("wallet", "wallet phrase, addresses and signatures"),
        "secret": ("secret", "store and fetch named secrets"),
        "export": ("export", "write a private key to a file"),
    },
    "Look after the keystore": {
        "recover": ("recover", "rebuild a keystore from its recovery phrase"),
        "slot": ("slot", "list, add, re-enroll and remove handwriting"),
        "passphrase": ("passphrase", "set, change or remove the passphrase"),
        "rotate": ("rotate", "replace the device secret, or move to a new root"),
    },
    "Ink": {
        "capture": ("capture", "write in the browser and save the samples"),
        "convert": ("ink", "convert an ink file to biokey's JSON"),
        "show": ("ink", "draw an ink file as SVG"),
    },
    "Research and audit": {
        "evaluate": ("evaluate", "measure recovery and false accepts on a corpus"),
        "audit": ("audit", "attack enrollments, and set the cost beside the claims"),
        "analyze": ("analyze", "deviation, entropy and significance of each feature"),
        "fuse": ("fuse", "equal error rates of distances and their fusion"),
        "train": ("train", "fit a profile to your own corpora"),
        "vectors": ("vectors", "check test vectors"),
    },
    "Shell": {
        "completion": ("completion", "print a shell completion script"),
    },
}

TABLE = {name: entry for group in COMMANDS.values() for name, entry in group.items()}
