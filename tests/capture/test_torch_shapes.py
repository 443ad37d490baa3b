"""`--torch-ops`, with the labels that PyTorch 2.11 wrote, and with PyTorch itself where it has NVTX."""

import json
import sys

import pytest

import lanescope
from lanescope.analysis.replay.overhead import tool_cost

LABELS = {
    "aten::mm, seq = 3, op_id = 7, sizes = [[512, 256], [256, 128]], input_op_ids = [(5,0), (0,-1)]": [
        [512, 256],
        [256, 128],
    ],
    "aten::cat, op_id = 8, sizes = [[2, 6], [3, 6], []], input_op_ids = [(7,0), (7,0), (0,-1)]": [
        [[2, 6], [3, 6]],
        [],
    ],
    "aten::add, op_id = 9, sizes = [[2, 6], [3, 6], []]": [[2, 6], [3, 6], []],
    "autograd::engine::evaluate_function: MmBackward0, op_id = 10": None,
    f"aten::_foreach_sqrt, op_id = 11, sizes = {[[1024, 1024]] * 3000}": None,
    "aten::relu, op_id = 12, sizes = [[s0, 4]]": None,
}
NETWORK = """
import sys, torch
model = torch.nn.Sequential(torch.nn.Conv2d(3, 8, 3), torch.nn.Flatten(), torch.nn.Linear(32, 5))
def step():
    torch.cat([model(torch.ones(2, 3, 4, 4))] * 2).sum().backward()
if sys.argv[1:]:
    with torch.profiler.profile(record_shapes=True) as profile:
        step()
    profile.export_chrome_trace(sys.argv[1])
else:
    step()
    torch.compile(lambda x: x.exp().sum(), dynamic=True, backend="aot_eager")(model[2].weight).backward()
"""


@pytest.fixture
def record_labels(record, native):
    libraries = [str(native("nvtx_user.cc", f"lib{name}.so")) for name in ("operators", "user")]
    setup = f"operators, user = map(gpu.ctypes.CDLL, {libraries})\n"
    return lambda *lines: record(setup + "\n".join(lines), "--torch-ops")


def shapes_of(path):
    events = lanescope.open(path).events(kind="range", args=["shapes"]).to_pylist()
    return [(it["name"], it["shapes"] and json.loads(it["shapes"])) for it in events]


def test_shapes_become_arguments_and_give_flops(record_labels):
    run = record_labels(
        "gpu.start()",
        f"for label in {list(LABELS)}:",
        "    operators.push(label.encode()); gpu.launch('sm90_xmma_gemm_bf16bf16', ns=4096); operators.pop()",
    )
    assert shapes_of("run.lanes") == [(label.split(",")[0], shapes) for label, shapes in LABELS.items()]
    (row,) = lanescope.open("run.lanes").stats("efficiency", name="aten::mm").to_pylist()
    flops = 2 * 512 * 256 * 128
    assert (row["flops"], row["flops_per_second"], row["dtype"]) == (flops, 8.192e12, "bfloat16")
    assert run.warnings == ""


def test_what_if_takes_out_more_for_operators_with_shapes(record_labels):
    costs = [
        tool_cost(record_labels(f"operators.push(b'aten::mm, op_id = 1{sizes}'); operators.pop()").trace)
        for sizes in ("", ", sizes = [[2]]")
    ]
    assert costs[1].operator > 2 * costs[0].operator


def ends_of(run):
    return [it["name"] for it in sorted(run.events(["range", "mark"]), key=lambda it: it["end_ns"])]


def test_an_operator_that_was_never_opened_closes_none_of_the_programs_ranges(record_labels):
    run = record_labels(
        "user.push(b'step'); operators.push(b'aten::ones, op_id = 1'); operators.pop()",
        "operators.pop(); operators.pop(); nvtx.mark('later'); user.pop()",
    )
    assert ends_of(run) == ["aten::ones", "later", "step"]
    assert run.warnings.count("could not read the shapes") == 1


def test_a_range_that_backward_hooks_open_and_close_crosses_operators(record_labels):
    run = record_labels(
        "gpu.start(); operators.push(b'aten::ones, op_id = 1'); operators.pop()",
        "operators.push(b'AddBackward0, op_id = 2'); user.push(b'layer'); operators.pop()",
        "operators.push(b'MmBackward0, op_id = 3'); user.pop(); operators.pop()",
    )
    assert ends_of(run) == ["aten::ones", "AddBackward0", "layer", "MmBackward0"]
    assert "shapes" not in run.warnings


def test_pytorch_gives_the_shapes_of_its_own_profiler_and_prints_nothing(record, program, capfd):
    if not pytest.importorskip("torch").version.cuda:
        pytest.skip("this PyTorch has no NVTX")
    command = program(NETWORK)
    record([*command, "theirs.json"], "--torch-ops")
    capfd.readouterr()
    record(command, "--torch-ops")
    assert "[W" not in capfd.readouterr().err
    theirs = [it for it in shapes_of("theirs.json") if it[0].startswith("aten::")]
    ours = [it for it in shapes_of("run.lanes") if it[0].startswith("aten::")]
    first = ours.index(theirs[0])
    assert len(theirs) > 50 and ours[first : first + len(theirs)] == theirs
    record([sys.executable, "-c", "import torch; torch.ones(2).exp()"], "--torch-ops", "--no-shapes")
    assert ("aten::exp", None) in shapes_of("run.lanes")


@pytest.mark.parametrize("uses_cuda", [False, True])
def test_a_forked_child_has_shapes_only_if_it_can_use_the_gpu(record, program, uses_cuda):
    if not pytest.importorskip("torch").version.cuda:
        pytest.skip("this PyTorch has no NVTX")
    code = f"""
        import os, torch
        torch.cuda.is_initialized = lambda: {uses_cuda}
        with torch.profiler.record_function("open at the fork"):
            child = os.fork()
        if not child:
            torch.ones(2).exp()
            os._exit(0)
        assert os.waitpid(child, 0)[1] == 0
        torch.ones(3).exp()
    """
    run = record(program(code), "--torch-ops")
    found = [run.args(it).get("shapes") for it in run.events("range", "aten::exp")]
    assert found == [None if uses_cuda else [[2]], [[3]]]
