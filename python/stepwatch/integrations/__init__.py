"""Adapters to other packages. Each is imported only once its package has been."""
