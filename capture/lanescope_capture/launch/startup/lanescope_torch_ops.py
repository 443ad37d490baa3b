"""Imported by sitecustomize under `record --torch-ops`: has PyTorch emit a range for each operator.

The target's Python may be older than ours, and may not have Lanescope.
"""

from __future__ import annotations

import atexit
import importlib.util
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

_WITH_SHAPES = os.environ.get("LANESCOPE_TORCH_OPS") == "shapes"
_labels: list[Any] = []
"""Holds our `emit_nvtx` while it is on."""


def label_operators(torch: Any) -> None:
    profiler = torch.autograd.profiler
    uses_cuda = False

    def start(with_shapes: bool) -> None:
        labels = profiler.emit_nvtx(record_shapes=with_shapes)
        # emit_nvtx waits for the GPU, which would start CUDA before the program picks a device or forks.
        synchronize, torch.cuda.synchronize = torch.cuda.synchronize, lambda: None
        try:
            labels.__enter__()
        finally:
            torch.cuda.synchronize = synchronize
        _labels.append(labels)

    def stop() -> bool:
        """Returns whether this thread's operators were labelled."""
        if not (_labels and torch.autograd._profiler_enabled()):
            return False
        _labels.clear()
        profiler._disable_profiler()
        profiler._run_on_profiler_stop()
        return True

    def before_fork() -> None:
        nonlocal uses_cuda
        uses_cuda = torch.cuda.is_initialized()

    def in_child() -> None:
        # Such a child cannot use the GPU. It is mostly a DataLoader's worker, which shapes would only slow.
        if uses_cuda and stop():
            start(with_shapes=False)

    def giving_way(theirs: Any) -> Any:
        # PyTorch refuses a second profiler, so ours ends when the program starts its own.
        def started(*arguments: Any, **options: Any) -> Any:
            stop()
            return theirs(*arguments, **options)

        return started

    start(_WITH_SHAPES)
    if _WITH_SHAPES and hasattr(os, "register_at_fork"):
        os.register_at_fork(before=before_fork, after_in_child=in_child)
    for name in ("_prepare_profiler", "_enable_profiler"):
        setattr(profiler, name, giving_way(getattr(profiler, name)))
    # PyTorch warns of a profiler that is still on at exit.
    atexit.register(stop)


def skip_compilation(callbacks: Any) -> None:
    """torch.compile traces with symbolic shapes, and emit_nvtx would print a warning for each of them."""
    import contextlib
    import threading

    handler, thread = callbacks.callback_handler, threading.local()
    # Callbacks that are registered instead are lost at torch.compiler.reset.
    install: Any = getattr(handler, "install_callbacks", None)
    enable = sys.modules["torch"].autograd._enable_record_function

    @contextlib.contextmanager
    def unlabelled() -> Iterator[None]:
        thread.is_compiling = True
        enable(False)
        try:
            yield
        finally:
            enable(True)
            thread.is_compiling = False

    @contextlib.contextmanager
    def install_unlabelled(*arguments: Any, **options: Any) -> Iterator[None]:
        is_labelled = _labels and not getattr(thread, "is_compiling", False)
        with install(*arguments, **options), unlabelled() if is_labelled else contextlib.nullcontext():
            yield

    if install:
        handler.install_callbacks = install_unlabelled


class AfterImport:
    """An import hook that acts once a module has been imported."""

    def __init__(self, name: str, act: Any) -> None:
        self.name, self.act, self.finding = name, act, False

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name != self.name or self.finding:
            return None
        self.finding = True
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self.finding = False
        if spec and spec.loader:
            run = spec.loader.exec_module

            def run_then_act(module: Any) -> None:
                run(module)
                try:
                    self.act(module)
                except Exception as error:
                    print(f"lanescope: --torch-ops does not work with this PyTorch: {error}", file=sys.stderr)

            spec.loader.exec_module = run_then_act
        return spec


sys.meta_path.insert(0, AfterImport("torch", label_operators))
if _WITH_SHAPES:
    sys.meta_path.insert(0, AfterImport("torch._dynamo.callback", skip_compilation))
