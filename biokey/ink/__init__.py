"""The `Ink` type and its readers."""
