"""The recordings that were made on a real GPU, and are kept in the project."""

from importlib.resources import files
from pathlib import Path

import lanescope
from lanescope.analysis.stacks.source import stored_text
from recorder_support import check_pipeline, read_saved


def test_the_pipeline_fixture_has_its_known_contents():
    check_pipeline(read_saved(Path(__file__).parents[1] / "fixtures/pipeline.lanes"))


def test_the_sample_is_a_small_real_training_run_and_says_so():
    path = Path(str(files("lanescope_resources") / "sample.lanes"))
    sample = read_saved(path)
    assert path.stat().st_size < 2_000_000
    assert sample.trace.meta["description"].startswith("A real recording")
    assert sample.warnings == ""
    program = (Path(__file__).parents[1] / "benchmarks/whatif_programs/finetune.py").read_text().splitlines()
    stored = stored_text(sample.trace, "/project/finetune.py").lines
    assert len(stored) > 30 and all(text == program[number - 1] for number, text in stored.items())


def test_the_samples_flops_are_those_of_its_model():
    tokens, width, layers, vocabulary, length = 16 * 256, 768, 8, 8000, 256
    weights = layers * 12 * width**2 + vocabulary * width
    attention = layers * 4 * tokens * length * width
    steps = lanescope.open(files("lanescope_resources") / "sample.lanes").stats("steps").to_pylist()
    # The backward pass has two products for each of the forward pass, and attention 2.5 times its FLOPs.
    assert {step["flops"] for step in steps[1:]} == {3 * 2 * tokens * weights + 3.5 * attention}


def test_the_recording_that_benchmarks_tile_has_its_known_contents():
    run = read_saved(Path(__file__).parents[1] / "benchmarks/training.lanes")
    assert run.names("range")["step"] == 12
    assert sum(copy["lane"] == "upload (COPY)" for copy in run.events("copy")) == 13
    assert run.warnings == ""
