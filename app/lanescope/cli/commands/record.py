import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from lanescope.cli.options import usage_of
from lanescope.cli.terminal import terminal_progress, warn
from lanescope.support.console import quoted
from lanescope.support.text import printable
from lanescope.support.units import count_text, parse_time, short_time, size_text
from lanescope_capture.launch.errors import CaptureError
from lanescope_capture.launch.options import CUDA_PROFILER, Apis, CaptureRange, Options, SourceMode

if TYPE_CHECKING:
    from lanescope.model.trace import Trace

# Whatever follows the program's name is the program's.
CONTEXT_SETTINGS = {"allow_interspersed_args": False}
_COUNTED = {
    "kernel": ("kernel", None),
    "copy": ("copy", "copies"),
    "memset": ("memset", None),
    "batch": ("batch", "batches"),
    "present": ("present", None),
    "api": ("API call", None),
    "range": ("range", None),
    "mark": ("mark", None),
}


def _serve(asked: bool) -> None:
    if asked:
        from lanescope.remote.server import serve

        serve()
        raise typer.Exit


def command(
    program: Annotated[list[str], typer.Argument(metavar="-- CMD...", help="The program and its arguments.")],
    output: Annotated[
        str | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="Default: run.lanes. %h is the host, %r the rank, %p the pid.",
        ),
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace an existing capture.")] = False,
    no_gpu: Annotated[
        bool, typer.Option("--no-gpu", help="Record no GPU work, and no CUDA or Vulkan calls.")
    ] = False,
    no_vulkan: Annotated[bool, typer.Option("--no-vulkan", help="Leave the Vulkan layer out.")] = False,
    vulkan_draws: Annotated[
        bool, typer.Option("--vulkan-draws", help="Time each Vulkan draw and dispatch. This slows the GPU.")
    ] = False,
    no_display_times: Annotated[
        bool, typer.Option("--no-display-times", help="Do not ask a Vulkan driver when images are shown.")
    ] = False,
    no_stacks: Annotated[
        bool, typer.Option("--no-stacks", help="Record no call stacks, samples or garbage collections.")
    ] = False,
    no_source: Annotated[
        bool, typer.Option("--no-source", help="Store none of the program's source lines.")
    ] = False,
    full_source: Annotated[
        bool, typer.Option("--full-source", help="Store its whole files, not only the lines in stacks.")
    ] = False,
    apis: Annotated[Apis, typer.Option(help="Which CUDA calls to record.")] = Apis.CHOSEN,
    delay: Annotated[
        str | None, typer.Option(metavar="TIME", help="Start after this long, such as 30s.")
    ] = None,
    duration: Annotated[
        str | None, typer.Option(metavar="TIME", help="Save after recording this long. The program runs on.")
    ] = None,
    capture_range: Annotated[
        str | None,
        typer.Option(
            metavar="NAME[:N-M]",
            help=f"Record only inside an NVTX range, such as step:100-105, or {CUDA_PROFILER} for "
            "cudaProfilerStart to cudaProfilerStop.",
        ),
    ] = None,
    keep_last: Annotated[
        str | None, typer.Option(metavar="TIME", help="Keep only the end of the run, in bounded disk space.")
    ] = None,
    torch_ops: Annotated[
        bool, typer.Option("--torch-ops", help="Add a range for each PyTorch operator, with its shapes.")
    ] = False,
    no_shapes: Annotated[
        bool, typer.Option("--no-shapes", help="With --torch-ops, record only the operators' names.")
    ] = False,
    bare_pauses: Annotated[
        bool,
        typer.Option(
            "--bare-pauses/--no-bare-pauses",
            help="Detach CUPTI while nothing is recorded, so that the program runs at full speed. "
            "This rewrites pointers inside NVIDIA's driver, and works only with driver 580.",
        ),
    ] = False,
    ssh: Annotated[
        str | None, typer.Option(metavar="HOST", help="Run and record there, and bring the capture back.")
    ] = None,
    serve: Annotated[bool, typer.Option("--serve", hidden=True, is_eager=True, callback=_serve)] = False,
) -> None:
    """Run a program and record it; exit with its status.

    `lanescope control` pauses, resumes and stops it. On Linux, SIGUSR1 also pauses and SIGUSR2 resumes.
    """
    from lanescope.api import recording

    try:
        options = Options(
            gpu=not no_gpu,
            stacks=not no_stacks,
            source=SourceMode.of(not no_source, full_source),
            apis=apis,
            delay_ns=_time_of("--delay", delay) or 0,
            duration_ns=_time_of("--duration", duration),
            capture_range=None if capture_range is None else CaptureRange.parse(capture_range),
            keep_last_ns=_time_of("--keep-last", keep_last),
            torch_ops=torch_ops,
            shapes=not no_shapes,
            bare_pauses=bare_pauses,
            vulkan=not no_vulkan,
            vulkan_draws=vulkan_draws,
            display_times=not no_display_times,
        )
    except CaptureError as error:
        raise typer.BadParameter(str(error)) from error
    if ssh is not None:
        from lanescope.remote import client

        raise typer.Exit(client.record(ssh, program, output, options, force, print_summary))
    result, _ = recording.run(program, output, options, force, saving=terminal_progress, saved=print_summary)
    raise typer.Exit(result.exit_status)


def print_summary(path: Path, trace: "Trace") -> None:
    for warning in trace.warnings:
        warn(warning)
    counts = [
        count_text(trace.counts[kind], *nouns) for kind, nouns in _COUNTED.items() if trace.counts[kind]
    ]
    if len(trace.samples):
        counts.append(count_text(len(trace.samples), "stack sample"))
    stored = ""
    if len(files := trace.tables["source_lines"]["file"]):
        stored = (
            f"Stored {count_text(len(files), 'line')} of your source, from "
            f"{count_text(len(set(files.tolist())), 'file')}; --no-source stores none.\n"
        )
    # A leading dash would read as an option, or as standard input.
    argument = f"./{path}" if str(path).startswith("-") else str(path)
    print(
        f"Recorded {', '.join(counts) or 'no events'} over {short_time(trace.extent_ns)} "
        f"({size_text(path.stat().st_size)}).\n{stored}"
        f"Open it with: lanescope {printable(quoted(argument))}",
        file=sys.stderr,
    )


def _time_of(option: str, text: str | None) -> int | None:
    """A bare number is seconds."""
    if text is None:
        return None
    with usage_of(option):
        return parse_time(f"{text}s" if text[-1:].isdigit() else text)
