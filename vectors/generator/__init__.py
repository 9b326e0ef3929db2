"""Writes the test vectors of release 2: run `make vectors`.

The second implementation, in tests/vectors, writes each case's bytes, and its result and stage are
declared here. The other values are recorded from biokey, and the tests check that both agree.
"""
