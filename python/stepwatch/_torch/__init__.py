"""What stepwatch does through torch, once the program has imported it."""
