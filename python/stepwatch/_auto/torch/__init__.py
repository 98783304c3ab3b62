"""The adapters to torch."""
