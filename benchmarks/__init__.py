"""Time and memory of every feature. docs/benchmarks.md has the method and the figures."""
