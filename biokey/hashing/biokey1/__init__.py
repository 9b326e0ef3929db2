"""The profile of release 1. Keys depend on its description and its file, so neither changes."""
