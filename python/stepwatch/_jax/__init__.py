"""What needs JAX. It is imported only once the program has imported JAX itself."""
