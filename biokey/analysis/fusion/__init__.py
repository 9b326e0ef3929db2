"""Score fusion, after Scheidat, Vielhauer and Dittmann (2008)."""
