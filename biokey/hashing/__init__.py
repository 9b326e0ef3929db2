"""From ink to hash vector: features, interval matrix and error correction."""
