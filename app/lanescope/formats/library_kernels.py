"""Reads the kernel names that libraries generate, in which the operation lies among tuning parameters."""

import re

_PRODUCT_PREFIX = (
    r"cutlass(?:3x)?_|sm\d+_xmma_|nvjet_|(?:Custom_)?Cijk_|igemm_|fmha_cutlass[FB]_"
    r"|(?:cudnn_(?:infer_|train_)?)?(?:maxwell|volta|turing|ampere|hopper)_"
)
LIBRARY_PREFIX = rf"{_PRODUCT_PREFIX}|cudnn_generated_|triton_|nccl|cupy_"

_PRODUCT = re.compile(rf"(?:{_PRODUCT_PREFIX})\w+", re.ASCII)
_TILE = re.compile(r"_(?:tilesize|MT|bt)?(\d+x\d+)(?:x\d+)?(?=_|$)")
_LAYOUT = re.compile(r"_([nt]{2,3}|[NT]{3})(?=_|$)")
_TENSILE_LAYOUT = re.compile(r"Cijk_A(ilk|lik)_B(ljk|jlk)_")
# In each list the first that matches counts: a kernel for a narrow type also names the one that it adds in.
_OPERATIONS = (
    (r"^fmha_cutlassF", "attention fprop"),
    (r"^fmha_cutlassB", "attention bprop"),
    (r"fprop|^igemm_fwd", "conv fprop"),
    (r"dgrad|^igemm_bwd", "conv dgrad"),
    (r"wgrad|^igemm_wrw", "conv wgrad"),
    (r"cudnn_winograd", "conv winograd"),
    (r"_[a-z]\d*cudnn", "conv"),
    (r"_([sdhcz]gemm|gcgemm)_", r"\1"),
    (r"gemm_f32f32_f32f32|_B[jlk]{3}_S_?B_", "sgemm"),
    (r"gemm|^nvjet|Cijk", "gemm"),
)
_TYPES = (
    (r"e4m3|e5m2|^nvjet_(?:sm\d+_)?[qr]|_B[jlk]{3}_[FB]8", "fp8"),
    (r"bf16|^nvjet_(?:sm\d+_)?t|_B[jlk]{3}_B_?[BS]", "bf16"),
    (r"fp?16|_h\d+(?:gemm|cudnn)|^nvjet_(?:sm\d+_)?h|_B[jlk]{3}_H", "fp16"),
    (r"tf32|tensorop_s1688", "tf32"),
    (r"f64|_d884|_B[jlk]{3}_D", "fp64"),
    (r"_i8|_s8|int8", "int8"),
)
# CUTLASS's convolution, mangled or not: the first shape is the tile, and the first type is the operands'.
_CONVOLUTION_TEMPLATE = re.compile(
    r"GemmShape\D{1,6}(\d+)\D{1,7}(\d+).{0,60}?Conv[23]d(Fprop|Dgrad|Wgrad)"
    r".{0,150}?MatrixShape.{0,50}?(bfloat16_t|half_t|tfloat32_t)",
    re.ASCII,
)
_CUTLASS_TYPES = {"bfloat16_t": "bf16", "half_t": "fp16", "tfloat32_t": "tf32"}
_REWRITES = [
    (re.compile(pattern, re.ASCII), template)
    for pattern, template in (
        (r"cudnn_generated_\w*sdpa_\w*_([fb]prop)_\w*?_(\d+x\d+)x\d+_\w*", r"attention \1 \2"),
        (r"triton_(?:poi|red|per|tem|for|spl)_fused_+(\w+)", r"\1 (Triton)"),
        (r"nccl(?:Dev)?Kernel_([A-Za-z]+)\w*(?:\(.*)?", r"\1 (NCCL)"),
        (r"cupy_(\w+?)__\w+", r"\1 (CuPy)"),
    )
]


def library_name(name: str) -> str | None:
    for pattern, template in _REWRITES:
        if match := pattern.fullmatch(name):
            return match.expand(template)
    return _product_name(name) if _PRODUCT.fullmatch(name) else None


def convolution_name(name: str) -> str | None:
    """For an instance of CUTLASS's `ImplicitGemmConvolution`."""
    if match := _CONVOLUTION_TEMPLATE.search(name):
        return f"conv {match[3].lower()} {_CUTLASS_TYPES[match[4]]} {match[1]}x{match[2]}"
    return None


def _product_name(name: str) -> str | None:
    """A product, convolution or attention: the operation, a type other than float32, the tile, the layout."""
    operation, tile = _first(_OPERATIONS, name), _TILE.search(name)
    if not operation or not tile:
        return None
    layout = "" if operation.startswith("conv") else _layout(name)
    return " ".join(filter(None, (operation, _first(_TYPES, name), tile[1], layout)))


def _layout(name: str) -> str:
    """Whether each operand is transposed."""
    if match := _TENSILE_LAYOUT.search(name):
        return "nt"[match[1] == "lik"] + "nt"[match[2] == "jlk"]
    return match[1][:2].lower() if (match := _LAYOUT.search(name)) else ""


def _first(choices: tuple[tuple[str, str], ...], name: str) -> str:
    matches = ((re.search(pattern, name), template) for pattern, template in choices)
    return next((match.expand(template) for match, template in matches if match), "")
