"""A spool that an earlier release left behind. Its GPU work comes from the stand-in, not from a card."""

import subprocess
from pathlib import Path

import pytest

from recorder_support import read_spool


def test_a_spool_of_version_1_is_recovered(tmp_path):
    subprocess.run(
        ["tar", "xzf", Path(__file__).parents[1] / "fixtures/spool_version1.tar.gz"], cwd=tmp_path, check=True
    )
    run = read_spool(tmp_path / "run.lanes.spool")
    assert [kernel["duration_ns"] for kernel in run.events("kernel", "done")] == pytest.approx(
        [5000] * 3, abs=5
    )
    assert (run.names("range"), run.names("mark")) == ({"step": 1}, {"Unfinished: stuck": 1})
    assert (run.count("memset"), run.count("api"), run.counter("Allocated memory")) == (1, 5, [1000])
    assert "recovered from its spool" in run.warnings and "damaged" not in run.warnings
