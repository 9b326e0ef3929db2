"""Writes the test vectors: run `make vectors`.

Each case's result and stage are declared here, and so are the guesses of the decoder's cases. The
other values are recorded from biokey, and tests/vectors checks them with a second implementation.
"""
