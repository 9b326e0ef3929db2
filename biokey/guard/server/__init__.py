"""The guard's service. It needs the `guard` extra."""
