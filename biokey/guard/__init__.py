"""A guard limits tries without seeing the handwriting: its protocol, client and server."""
