"""Feature analysis, after Vielhauer and Steinmetz (2004)."""
