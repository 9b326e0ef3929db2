"""The profiles of Vielhauer and Steinmetz (2004) and of Scheidat, Vielhauer and Dittmann (2008)."""
