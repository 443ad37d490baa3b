"""What the names of libraries' ranges say: which are operators, and which belong to the backward pass."""

import re
from collections.abc import Iterable

_NUMBERS = re.compile(r", (?:seq|op_id|sizes|input_op_ids) = .*")
_NAMESPACED = re.compile(r"\w+::[\w:<>.]+|triton_\w+")
_WITHOUT_NAMESPACE = re.compile(r"\w+, seq = ")
_BACKWARD = re.compile(r"autograd::engine::evaluate_function|.*Backward\d*$|torch::autograd::CppNode")
_SEQUENCE_NUMBER = re.compile(r", seq = (\d{1,12})")
_SIZES = re.compile(r", sizes = (\[[\[\]\d, ]*\])")
_CUBLAS_PRODUCT = re.compile(r"cublasLt[A-Z]*Matmul")
MODULE_FRAME = "nn.Module: "
"""What torch.profiler puts before a module's name in a stack."""


def extension_operators(names: Iterable[str]) -> list[bool]:
    """Operators that have no role, since their names are like a user's: extensions and autograd functions.

    They are told apart only in a trace that is known to have PyTorch's operators.
    """
    names = list(names)
    plain = [plain_name(name) for name in names]
    if not any(name.startswith("aten::") or _WITHOUT_NAMESPACE.match(name) for name in names):
        return [False] * len(names)
    known = set(plain)
    return [
        bool(_NAMESPACED.fullmatch(short) or _WITHOUT_NAMESPACE.match(name)) or f"{short}Backward" in known
        for name, short in zip(names, plain, strict=True)
    ]


def plain_name(name: str) -> str:
    """Without what `emit_nvtx` appends."""
    return _NUMBERS.sub("", name)


def is_cublas_product(name: str) -> bool:
    return _CUBLAS_PRODUCT.fullmatch(name) is not None


def is_backward(name: str) -> bool:
    return _BACKWARD.match(plain_name(name)) is not None


def sequence_number(name: str) -> int | None:
    found = _SEQUENCE_NUMBER.search(name)
    return int(found[1]) if found else None


def shapes_text(name: str) -> str:
    """The JSON that `emit_nvtx(record_shapes=True)` appends, or an empty text."""
    found = _SIZES.search(name)
    return found[1] if found else ""
