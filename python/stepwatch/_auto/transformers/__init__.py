"""The adapters to transformers."""
