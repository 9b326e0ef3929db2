"""The default profile. Keys depend on its description and its file, so neither changes."""
