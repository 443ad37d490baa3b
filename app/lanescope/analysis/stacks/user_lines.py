"""Finds the user's line of each stack: the innermost frame outside the libraries."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from lanescope.analysis.scope import cached_per_object
from lanescope.analysis.stacks.kernel_stubs import kernel_stubs
from lanescope.analysis.stacks.tree import file_name, frames_of, function_name, stack_tree
from lanescope.formats.columns import Numbering
from lanescope.formats.library_code import LibraryCode, Owner, without_installation
from lanescope.model.call_stacks import Frame
from lanescope.model.schema import NONE
from lanescope.model.trace import Trace
from lanescope.support.arrays import appended, distinct
from lanescope.support.text import short_name

if TYPE_CHECKING:
    # The window imports this module before its first picture, and Arrow is slow to load.
    import pyarrow as pa

USER_CODE_VARIABLE = "LANESCOPE_USER_CODE"
USER_CODE = "user_code"
"""The key of `Trace.meta` that holds what else counts as the user's."""
_SAYS_NOTHING = re.compile(
    r"(?:.*\.)?_*(?:<.*>|main|run|call|invoke|start|bootstrap|bootstrap_inner|inner|func|fn|target|cli"
    r"|wrap\w*|\w*_wrapper|decorat\w*|call_impl|spawn_main|run_\w*(?:main|code)|start_thread|clone3?"
    r"|torch_function|libc_start\w*|)_*"
)
_COMMAND_LINE_FILES = ("<string>", "<stdin>")


class Line(NamedTuple):
    """A native frame without debugging information has only a function."""

    file: str
    line: int
    function: str
    is_users: bool

    def __str__(self) -> str:
        if not self.file:
            return short_name(self.function)
        return file_name(self.file) + (f":{self.line}" if self.line else "")


@dataclass(frozen=True, eq=False)
class UserLines:
    """The columns have an element for each stack, and a last one for NONE."""

    lines: list[Line]
    of_stack: np.ndarray
    """An index into `lines`, or NONE."""
    node: np.ndarray
    """The stack whose innermost frame is that line."""
    owner: np.ndarray
    """The `Owner` of the stack's innermost frame."""

    @property
    def has_users(self) -> np.ndarray:
        """Whether the stack has a frame of the user's."""
        return self.owner[self.node] == Owner.USER

    def line_of(self, stack: int) -> Line | None:
        return None if self.of_stack[stack] == NONE else self.lines[self.of_stack[stack]]


def with_user_code(trace: Trace, user_code: Iterable[str]) -> Trace:
    """The same trace, in which these packages, folders and files also count as the user's."""
    return replace(trace, meta={**trace.meta, USER_CODE: list(user_code)})


def library_code(trace: Trace) -> LibraryCode:
    widened = [*trace.meta.get(USER_CODE, ()), *os.environ.get(USER_CODE_VARIABLE, "").split(",")]
    return LibraryCode(trace.tables["library_folders"].columns["folder"], map(str.strip, widened))


@cached_per_object
def user_lines(trace: Trace) -> UserLines:
    tree, frames = stack_tree(trace), frames_of(trace)
    owner = _owners(trace)
    is_users = owner == Owner.USER
    has_file = np.array([*(bool(frame.file) for frame in frames), False])[tree.frame]
    telling = np.array([*map(is_telling, frames), False])
    node = tree.innermost(is_users & has_file)
    for fallback in (
        tree.innermost(is_users),
        tree.outermost(telling[tree.frame] & (owner == Owner.PACKAGE)),
        tree.outermost(telling[tree.frame]),
        appended(np.arange(len(tree)), NONE),
    ):
        node = np.where(node == NONE, fallback, node)

    numbers, lines = Numbering(), list[Line]()
    of_frame = np.full(len(frames) + 1, NONE, np.int32)
    chosen = np.unique(node[:-1])
    chosen_frames, first = np.unique(tree.frame[chosen], return_index=True)
    for at, own in zip(chosen_frames.tolist(), is_users[chosen[first]].tolist(), strict=True):
        line = Line(frames[at].file, frames[at].line, function_name(frames[at]), own)
        of_frame[at] = number = numbers[line[:2] if line.file and line.line else line[:3]]
        if number == len(lines):
            lines.append(line)
        elif lines[number].function.endswith(">") and len(line.function) and line.function[-1] != ">":
            # A comprehension shares its line with the function around it.
            lines[number] = line
    return UserLines(lines, of_frame[tree.frame[node]], node, owner)


@cached_per_object
def inner_paths(trace: Trace) -> list[str]:
    """Each frame's file, without the folders of its environment or around the user's code.

    Those say nothing of the code, and are often named after a library, as in `envs/torch`.
    """
    frames, is_users = frames_of(trace), user_lines(trace).owner == Owner.USER
    own = {frames[at].file for at in distinct(stack_tree(trace).frame[is_users]).tolist()}
    folders = zip(*(file.split("/")[:-1] for file in own if "/" in file), strict=False)
    shared = "/".join(names[0] for names in takewhile(lambda names: len(set(names)) == 1, folders))
    inner = {
        file: without_installation(file.removeprefix(shared) if file in own else file)
        for file in {frame.file for frame in frames}
    }
    return [inner[frame.file] for frame in frames]


def line_columns(trace: Trace, numbers: np.ndarray) -> dict[str, "pa.Array"]:
    """`file`, `line` and `function` of some of `UserLines.lines`. They are null where unknown."""
    import pyarrow as pa

    lines = [None if number == NONE else user_lines(trace).lines[number] for number in numbers.tolist()]
    return {
        name: pa.array([(line and getattr(line, name)) or None for line in lines], column_type)
        for name, column_type in (("file", pa.string()), ("line", pa.int64()), ("function", pa.string()))
    }


def is_telling(frame: Frame) -> bool:
    """False for a function that only passes a call on, by its name."""
    return not _SAYS_NOTHING.fullmatch(frame.function)


def _owners(trace: Trace) -> np.ndarray:
    tree, frames, code = stack_tree(trace), frames_of(trace), library_code(trace)
    owner = np.array([*map(code.owner, frames), Owner.SYSTEM], np.uint8)[tree.frame]
    if any(frame.module for frame in frames):
        owner[kernel_stubs(trace)] = Owner.SYSTEM
    # Libraries make code from strings too. It is the user's where the program itself is one: `python -c`.
    is_typed = np.array([*(frame.file in _COMMAND_LINE_FILES for frame in frames), False])[tree.frame]
    if is_typed.any():
        root = tree.outermost(np.ones(len(tree), bool))
        owner[is_typed & is_typed[root]] = Owner.USER
    return owner
