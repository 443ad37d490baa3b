import json
from pathlib import Path

import numpy as np
import pytest

import lanescope
from lanescope.analysis.diff import diff, regressions, summary
from sketch import Sketch

TWINS = Path(__file__).parent / "fixtures"


def run(**lengths):
    sketch, now = Sketch(), 0
    for name, values in lengths.items():
        for length in map(int, values):
            sketch.kernel(name, now, now := now + length)
    return sketch.finish()


def verdicts(before, after):
    return {row["name"]: row["verdict"] for row in diff(before, after).to_pylist()}


def test_the_largest_change_comes_first():
    before = run(same=[500] * 5, slower=[100] * 5, faster=[900] * 5, gone=[30], more=[100] * 4)
    after = run(same=[501] * 5, slower=[200] * 5, faster=[100] * 5, new=[70], more=[100] * 8)
    keys = ("name", "verdict", "before_total_ns", "after_total_ns", "before_count", "after_count")
    assert [tuple(map(row.get, keys)) for row in diff(before, after).to_pylist()] == [
        ("faster", "faster", 4500, 500, 5, 5),
        ("slower", "slower", 500, 1000, 5, 5),
        ("more", "slower", 400, 800, 4, 8),
        ("new", "new", 0, 70, 0, 1),
        ("gone", "gone", 30, 0, 1, 0),
        ("same", "noise", 2500, 2505, 5, 5),
    ]


def test_noise_is_told_from_change():
    random = np.random.default_rng(1)
    before, again, slower = (
        run(**{f"k{at}": random.normal(mean, 1000, 50) for at in range(100)})
        for mean in (10_000, 10_000, 11_200)
    )
    assert list(verdicts(before, again).values()).count("noise") >= 98
    assert list(verdicts(before, slower).values()).count("slower") >= 98


def test_a_slow_first_call_does_not_hide_a_change():
    assert verdicts(run(k=[50_000, *[100] * 99]), run(k=[50_000, *[150] * 99])) == {"k": "slower"}


def test_a_longer_run_of_the_same_work_is_pointed_out():
    assert "same amount of work" in summary(diff(run(k=[100] * 10), run(k=[100] * 20)))
    assert "same amount of work" not in summary(diff(run(k=[100] * 10), run(k=[200] * 10)))


def test_a_renamed_kernel_cannot_slip_through_the_gate():
    changes = diff(run(old=[100] * 5), run(new=[120] * 5))
    assert regressions(changes, 0.05) == ["GPU work as a whole is slower by 20.0% (100 ns)"]
    assert not regressions(changes, 0.25)


@pytest.mark.parametrize(
    ("before", "after", "status"),
    [
        ("exposed-copy.faulty", "exposed-copy.again", 0),
        ("exposed-copy.again", "exposed-copy.faulty", 0),
        ("exposed-copy.mended", "exposed-copy.faulty", 3),
        ("pageable-copy.mended", "pageable-copy.faulty", 3),
        ("pageable-copy.faulty", "pageable-copy.mended", 0),
        ("launch-bound.faulty", "launch-bound.mended", 0),
        ("launch-bound.mended", "launch-bound.faulty", 3),
        ("allocation.faulty", "allocation.mended", 0),
    ],
)
def test_the_gate_on_real_runs(cli, before, after, status):
    files = [TWINS / f"{name}.lanes" for name in (before, after)]
    result = cli("diff", *files, "--fail-above", "5%", "--format", "json")
    assert (result[0], "regression: " in result[2]) == (status, status == 3)
    assert json.loads(result[1]) == lanescope.open(files[0]).diff(lanescope.open(files[1])).to_pylist()
    assert cli("diff", *files)[0] == 0


def test_a_gate_with_nothing_to_compare_does_not_pass(cli):
    file = TWINS / "slow-step.faulty.lanes"
    status, _, err = cli("diff", file, file, "--name", "absent", "--fail-above", "5%")
    assert status == 1 and "nothing to compare" in err


@pytest.mark.parametrize("limit", ["five", "-5%", "nan", ""])
def test_the_limit_is_a_percentage(cli, limit):
    assert cli("diff", "a", "b", f"--fail-above={limit}")[0] == 2
