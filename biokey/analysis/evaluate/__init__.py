"""How often the owner, other writers and forgers get the key, measured on a corpus."""
