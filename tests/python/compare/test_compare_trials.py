"""The interval's coverage, and the gate's false alarms and power, on seeded noise."""

import pytest
from comparison_trials import TESTED_NOISES, measure

# The bounds below are three standard errors from the nominal 95% and 2.5%.
TRIALS = 200


@pytest.mark.parametrize("noise", TESTED_NOISES, ids=lambda noise: noise.name)
def test_the_interval_covers_and_the_gate_fails_only_beyond_noise(noise, runs):
    got = measure(noise, TRIALS, runs)
    assert 0.9 < got.coverage < 1
    assert got.false_alarms <= 0.06
    is_too_noisy = noise.spike_chance > 0 or noise.steps == 20 or noise.correlation == 0.9
    assert got.power >= (0.25 if is_too_noisy else 0.95)
    if noise.correlation >= 0.8:  # the noise is such that ignoring it goes wrong
        assert got.naive_coverage < 0.5
