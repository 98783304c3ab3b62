"""Reports how the program is set up, for the diagnosis to judge. See docs/pitfalls.md."""
