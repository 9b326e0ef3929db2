"""Running test vectors against this implementation. docs/vectors.md defines their files."""
