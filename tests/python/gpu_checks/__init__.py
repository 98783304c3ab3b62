"""Holds stepwatch against the truth on a GPU. `make test-gpu` builds the package and runs this.

A check is a generator of rows, listed in catalogue.py. CI runs the same checks on the fake GPU, a
test double, which shows that they work and nothing about hardware.
"""
