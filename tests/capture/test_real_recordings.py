"""The recordings that were made on a real GPU, and are kept in the project."""

from importlib.resources import files
from pathlib import Path

from recorder_support import check_pipeline, read_saved


def test_the_pipeline_fixture_has_its_known_contents():
    check_pipeline(read_saved(Path(__file__).parents[1] / "fixtures/pipeline.lanes"))


def test_the_sample_is_a_small_real_training_run_and_says_so():
    path = Path(str(files("lanescope_resources") / "sample.lanes"))
    sample = read_saved(path)
    assert path.stat().st_size < 2_000_000
    assert sample.trace.meta["description"].startswith("A real recording")
    assert sample.names("range")["step"] == 12
    assert sum(copy["lane"] == "upload (COPY)" for copy in sample.events("copy")) == 13
    assert sample.warnings == ""
