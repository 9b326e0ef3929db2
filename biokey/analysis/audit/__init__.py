"""Attacks on enrollments made from a corpus, to set their cost beside the claimed strength."""
