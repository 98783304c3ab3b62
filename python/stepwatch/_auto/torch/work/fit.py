"""Least squares, one observation at a time, that knows which points its observations cover."""

from __future__ import annotations

from collections.abc import Sequence
from operator import mul

_PRIOR = 1e9  # the leverage of a point in a direction that no observation has


class LeastSquares:
    def __init__(self, first: Sequence[float]) -> None:
        size = len(first)
        self._units = [1 / each if each else 1 for each in first]
        self._weights = [0.0] * size
        self._inverse = [[_PRIOR * (i == j) for j in range(size)] for i in range(size)]

    def at(self, features: Sequence[float]) -> tuple[float, float]:
        """Return the value, and its leverage: 1 at a point seen once, and more further out."""
        point, norm = self._scaled(features)
        leverage = _dot(point, [_dot(row, point) for row in self._inverse])
        return _dot(self._weights, point) * norm, leverage

    def add(self, features: Sequence[float], value: float) -> None:
        point, norm = self._scaled(features)
        gain = [_dot(row, point) for row in self._inverse]
        share = 1 / (1 + _dot(point, gain))
        error = (value / norm - _dot(self._weights, point)) * share
        self._weights = [old + error * each for old, each in zip(self._weights, gain, strict=True)]
        self._inverse = [
            [old - share * (mine * each) for old, each in zip(row, gain, strict=True)]
            for row, mine in zip(self._inverse, gain, strict=True)
        ]

    def _scaled(self, features: Sequence[float]) -> tuple[list[float], float]:
        """To a length of 1, so that it is relative errors that are made small."""
        point = list(map(mul, features, self._units))
        norm = _dot(point, point) ** 0.5 or 1
        return [each / norm for each in point], norm


def _dot(left: Sequence[float], right: Sequence[float]) -> float:
    return sum(map(mul, left, right))  # type: ignore[no-any-return]
