"""Running test vectors against this implementation. docs/spec.md defines their files."""
