"""The one name under which people see a kernel: what it does first, and no plumbing.

It depends on the recorded name alone, so a kernel reads the same in every view and every run.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from lanescope.formats.library_kernels import LIBRARY_PREFIX, convolution_name, library_name
from lanescope.support.text import printable, short_name

MAY_BE_RENAMED = rf"^(?:void |_Z|std::enable_if|{LIBRARY_PREFIX})|(?:[)>]|\[clone \.kd\])$"
"""No other name has a display name of its own. Both Python and RE2 read the expression."""

_MAY_BE_RENAMED = re.compile(MAY_BE_RENAMED)
_ANONYMOUS = re.compile(r"(?:\(anonymous namespace\)|<unnamed>)::")
_FUNCTION = re.compile(r"(void |std::enable_if\w*<.*?>(?:::type)? (?=\w))?((?:\w+::)*\w+)(?=[<(])")
_CAST = re.compile(r"\([\w: ]+\)(?=-?\d)")
_IDENTIFIER = re.compile(r"\b[A-Za-z_]\w*\b(?!::(?!\{lambda|\[lambda))", re.ASCII)
_MANGLED_PART = re.compile(r"L[a-z]n?\d+E|[ST][0-9A-Z]*_|DF\d+[_b]|(\d{1,4})|.", re.DOTALL)
_PARAMETER = re.compile(r"[^_]+(?:_k_o(?:n|ff))?")
_READ_CHARACTERS = 4000
_AMD_SUFFIX = " [clone .kd]"

# Kernels that only run what their template names, and the sort of work that this makes them.
_LAUNCHERS = [
    (re.compile(pattern), sort)
    for pattern, sort in (
        (r"distribution_elementwise\w*", "random"),
        (r"\w*elementwise_kernel\w*|kernelPointwiseApply\d", "elementwise"),
        (r"reduce_kernel", "reduction"),
        (r"multi_tensor_apply_kernel", "foreach"),
        (r"cuda_parallel_launch_\w+|hip_parallel_launch_\w+", "Kokkos"),
        (r"_?(?:[Kk]ernel\d?|(?:device|static|trampoline)_kernel|kernel_agent|kentry|launch_global)", ""),
    )
]
# Libraries, by namespace, whose kernels start with a word that tells none apart.
_LEADING_WORDS = {
    "native": re.compile(r"^(?:cunn|vectorized)_(?=\w)"),
    "ck": re.compile(r"^kernel_(?=\w)"),
}
# PyTorch's functors for `a + scalar * (b op c)`, by their `op`.
_POINTWISE = {"multiplies": "addcmul", "divides": "addcdiv"}
_PLUMBING = re.compile(
    # Types and keywords
    r"void|bool|char|short|int|long|float|double|signed|unsigned|const|true|false|lambda|operator|instance|auto"
    r"|T\d+|BFloat16|Half|Float8\w*|complex|__\w+|\w+_t|array|Array\w*|tuple|OpaqueType|Scalar"
    r"|Tensor(?:Base|Info|Iterator\w*|List\w*)?"
    # PyTorch's adapters around an operation
    r"|gpu_\w*kernel\w*|\w*(?:Unary|Binary)Functor|ReduceOp|\w*TensorListMetadata"
    r"|(?:Unary|Binary|Ternary)Op\w*Functor|\w*OffsetCalculator|(?:Load|Store)With\w+"
    # Those of CUTLASS, rocPRIM, CUB, Thrust and Kokkos
    r"|enable_\w+|\w+_config|[Pp]olicy\w*|Parallel(?:For|Reduce|Scan)\w*"
)
_AFFIXES = re.compile(
    r"^(?:CUDAFunctor(?:On[A-Za-z]+)?_|launch_|direct_)"
    r"|(?:_?(?:CUDA|cuda|[Kk]ernel|[Ii]mpl|[Ff]unctor|Ops?|out|and_transform))+$"
)


class _Function(NamedTuple):
    scope: list[str]
    name: str
    arguments: list[str]
    """The identifiers that follow its name, without their namespaces."""


@lru_cache(maxsize=16384)
def display_name(name: str) -> str:
    """Such as `sgemm 256x128 nn` or `Mul (elementwise)`. A name that is not a kernel's stays as it is."""
    if not _MAY_BE_RENAMED.search(name):
        return printable(name)
    if known := library_name(name):
        return known
    function = _mangled(name) if name.startswith("_Z") else _demangled(name)
    if function is None:
        return short_name(name)
    sort = next((sort for pattern, sort in _LAUNCHERS if pattern.fullmatch(function.name)), None)
    if sort is None:
        return library_name(function.name) or _own_name(function)
    if function.name == "kernel" and function.scope and function.scope[-1].startswith("gemv"):
        return printable(function.scope[-1])
    words = (word for word in function.arguments if not _PLUMBING.fullmatch(word))
    if (operation := next(words, None)) is None:
        return printable(function.name)
    if known := library_name(operation):
        return known
    if operation.startswith("ImplicitGemmConvolution"):
        return convolution_name(name[:_READ_CHARACTERS]) or printable(operation)
    if operation.startswith("PointwiseOp"):
        operation = _POINTWISE.get(next(words, ""), operation)
    operation = printable(_AFFIXES.sub("", operation) or operation)
    return f"{operation[0].upper()}{operation[1:]} ({sort})" if sort else operation


def name_words(name: str) -> list[str]:
    """The words of a recorded name that could tell it from others with its display name, each once."""
    if name.startswith("_Z"):
        words = [word for word, _ in _mangled_identifiers(name)]
    else:
        text = _CAST.sub("", _ANONYMOUS.sub("", name))
        words = re.findall(r"\b\w+\b(?!::)", _template_of(text), re.ASCII)
    parts = (part for word in words for part in (_PARAMETER.findall(word) if library_name(word) else [word]))
    return list(dict.fromkeys(parts))


def _own_name(function: _Function) -> str:
    leading = next((_LEADING_WORDS[scope] for scope in function.scope if scope in _LEADING_WORDS), None)
    return printable(leading.sub("", function.name) if leading else function.name)


def _demangled(name: str) -> _Function | None:
    """Brackets need not close: some profilers cut long names short."""
    text = _ANONYMOUS.sub("", name[:_READ_CHARACTERS])
    match = _FUNCTION.match(text)
    if not match or not (match[1] or name.endswith(_AMD_SUFFIX) or short_name(name) != printable(name)):
        return None
    *scope, function = match[2].split("::")
    rest = text[match.end() :]
    arguments = _IDENTIFIER.findall(_CAST.sub("", _template_of(rest))) if rest[0] == "<" else []
    return _Function(scope, function, arguments)


def _template_of(text: str) -> str:
    """The text up to the end of its first template's arguments."""
    depth = 0
    for bracket in re.finditer("[<>]", text):
        depth += 1 if bracket[0] == "<" else -1
        if not depth:
            return text[: bracket.start()]
    return text


def _mangled(name: str) -> _Function | None:
    """Demanglers give up on very long names, and on types newer than they are."""
    words = list(_mangled_identifiers(name))
    if not words:
        return None
    # The parts of the function's own name stand together; an argument's name is the last of its run.
    last = next((at for at, (_, is_last) in enumerate(words) if is_last), 0) if name[2] == "N" else 0
    arguments = [word for word, is_last in words[last + 1 :] if is_last]
    return _Function([word for word, _ in words[:last]], words[last][0], arguments)


def _mangled_identifiers(name: str) -> Iterator[tuple[str, bool]]:
    """Each identifier, which follows its length, and whether no other comes straight after it."""
    at, end = 2, min(len(name), _READ_CHARACTERS)
    while part := _MANGLED_PART.match(name, at, end):
        at = part.end() + int(part[1] or 0)
        if part.end() < at <= end:
            yield name[part.end() : at], not name[at : at + 1].isdigit()
