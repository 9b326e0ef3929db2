"""A random root secret, wrapped by handwriting and recoverable from a phrase."""
