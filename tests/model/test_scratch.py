import numpy as np
import pytest

from lanescope.model import scratch


@pytest.mark.parametrize(("runs", "length"), [(1, 0), (1, 5000), (8, 5000), (5000, 3)])
def test_sort_agrees_with_python_whatever_the_runs(runs, length):
    values = np.random.default_rng(runs).integers(0, 1000, (runs, length)).cumsum(axis=1).ravel()
    expected = sorted(values.tolist())
    scratch.sort(values)
    assert values.tolist() == expected
