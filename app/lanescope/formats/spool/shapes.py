"""The shapes of an operator's inputs, as PyTorch's `emit_nvtx` and cuBLASLt's logger write them."""

import re
from typing import Any

from lanescope.formats.operator_names import is_cublas_product

_DESCRIPTION = re.compile(r"(A|B|D|compute)[dD]esc=\[([^]]*)]")
_CUBLAS_TYPES = {
    "R_64F": "float64",
    "R_32F": "float32",
    "R_16F": "float16",
    "R_16BF": "bfloat16",
    "R_8F_E4M3": "float8_e4m3fn",
    "R_8F_E5M2": "float8_e5m2",
    "C_64F": "complex128",
    "C_32F": "complex64",
    "R_32I": "int32",
    "R_8I": "int8",
    "R_8U": "uint8",
}


def shape_arguments(operator: str, text: bytes) -> dict[str, Any]:
    """As torch.profiler gives them. There are none if the text was cut, as for a list of thousands."""
    if is_cublas_product(operator):
        return _cublas_arguments(text.decode(errors="replace"))

    import msgspec  # Opening a .lanes file imports this module, and must stay quick.

    try:
        shapes = msgspec.json.decode(text, type=list[list[int]])
    except msgspec.MsgspecError:
        return {}
    # A list of tensors is written as so many inputs. Only here is its end known, since none is a scalar.
    if operator == "aten::cat" and [] in shapes[1:]:
        end = shapes.index([], 1)
        return {"shapes": [shapes[:end], *shapes[end:]]}
    return {"shapes": shapes}


def _cublas_arguments(text: str) -> dict[str, Any]:
    """The two factors after their transposition, the result, and the matrix that is added, if one is.

    NVIDIA does not document the text, so there are none unless the shapes fit each other.
    """
    fields = {name: dict(re.findall(r"(\w+)=(\S+)", inside)) for name, inside in _DESCRIPTION.findall(text)}
    try:
        matrices, settings = [fields[name] for name in "ABD"], fields["compute"]
        operations = (settings.get("transa"), settings.get("transb"), None)
        left, right, result = shapes = list(map(_matrix_shape, matrices, operations))
        dtypes = [_CUBLAS_TYPES.get(matrix["type"], matrix["type"]) for matrix in matrices]
    except (KeyError, ValueError):
        return {}
    if left[-1] != right[-2] or result[-2:] != [left[-2], right[-1]]:
        return {}
    adds = re.search(r"beta=[-+(]*[0.]*[1-9]", text) is not None
    return {"shapes": shapes + [result] * adds, "dtypes": dtypes + dtypes[-1:] * adds}


def _matrix_shape(matrix: dict[str, str], operation: str | None) -> list[int]:
    lengths = [int(matrix["rows"]), int(matrix["cols"])]
    count = int(matrix.get("batchCount", 1))
    # With no offset and no array of pointers, one matrix serves the whole batch.
    is_batch = count > 1 and ("batchMode" in matrix or int(matrix.get("stridedBatchOffset", 0)) != 0)
    return [count] * is_batch + (lengths[::-1] if operation in ("OP_T", "OP_C") else lengths)
