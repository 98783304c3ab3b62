"""Generation, in which each token is a step. docs/reference/inference.md has the rules."""
