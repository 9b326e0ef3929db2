"""The pad: handwriting from a page in the browser, served on loopback."""
