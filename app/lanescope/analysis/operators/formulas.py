"""An operator's arithmetic and its least memory traffic, from its inputs. Add operators to `_FORMULAS`.

Products, convolutions and attention are counted as `torch.utils.flop_counter` counts them.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import zip_longest
from typing import NamedTuple

from lanescope.analysis.operators.inputs import Inputs, Tensor
from lanescope.formats.arguments import element_bytes
from lanescope.formats.categories import Category
from lanescope.formats.operator_names import is_cublas_product

MATRIX_CATEGORIES = (Category.MATMUL, Category.CONVOLUTION, Category.ATTENTION)
"""The work that tensor cores can do."""
_LARGEST = 2**60
_MOST_DATA_CHANNELS = 4
"""An input with so few channels is a network's data, which needs no gradient."""


class Cost(NamedTuple):
    category: Category
    flops: int
    tensors: Sequence[Tensor]
    """Those that it reads and those that it writes. The first has the type that it computes in."""
    masked_flops: int = 0
    """The part of `flops` that a causal mask lets a kernel skip."""

    @property
    def bytes(self) -> int | None:
        sizes = [tensor.bytes for tensor in self.tensors]
        return None if None in sizes else sum(filter(None, sizes))


Formula = Callable[[Inputs], Cost]


def formula_for(operator: str) -> Formula | None:
    if is_cublas_product(operator):
        return _cublas_product
    # Before release 1.7, PyTorch's ranges had no `aten::`.
    return _FORMULAS.get(operator.removeprefix("aten::").removesuffix("_"))


def is_plain_convolution(operator: str) -> bool:
    """Whether it runs a forward convolution that is not transposed."""
    return getattr(formula_for(operator), "func", None) is _convolution


def cost_of(operator: str, inputs: Inputs) -> Cost | None:
    """None where there is no formula, or the trace lacks what it needs."""
    if not (formula := formula_for(operator)):
        return None
    try:
        cost = formula(inputs)
    except (ValueError, TypeError, IndexError, ZeroDivisionError):
        return None
    return cost if 0 <= cost.flops < _LARGEST and 0 <= (cost.bytes or 0) < _LARGEST else None


def product_operands(operator: str, inputs: Inputs) -> tuple[Tensor, Tensor] | None:
    cost = cost_of(operator, inputs)
    return (cost.tensors[0], cost.tensors[1]) if cost and cost.category == Category.MATMUL else None


def _product(inputs: Inputs, first: int, result_dtype: str | None = None) -> Cost:
    left, right = inputs.tensor(first), inputs.tensor(first + 1)
    *batch, rows, inner = left.shape
    *other_batch, other_inner, columns = (*right.shape, 1) if len(right.shape) == 1 else right.shape
    if (batch, inner) != (other_batch, other_inner):
        raise ValueError("the shapes do not fit")
    result = Tensor((*batch, rows, columns), result_dtype or left.dtype)
    added = [inputs.tensor(0)] if first else []
    return Cost(Category.MATMUL, _product_flops(left, result), [left, right, *added, result])


def _cublas_product(inputs: Inputs) -> Cost:
    left, right, result, *added = map(inputs.tensor, range(len(inputs.shapes)))
    return Cost(Category.MATMUL, _product_flops(left, result), [left, right, *added, result])


def _product_flops(left: Tensor, result: Tensor) -> int:
    """A complex multiplication and addition is four real ones."""
    return (8 if str(left.dtype).startswith("complex") else 2) * result.size * left.shape[-1]


def _convolution(inputs: Inputs, stride: int, padding: int, dilation: int) -> Cost:
    image, weight = inputs.tensor(0), inputs.tensor(1)
    if inputs.result_shape:
        lengths = inputs.result_shape[2:]
    else:
        settings = [_per_dimension(inputs, at, len(weight.shape) - 2) for at in (stride, padding, dilation)]
        dimensions = zip(image.shape[2:], weight.shape[2:], *settings, strict=True)
        lengths = [
            (length + 2 * pad - spread * (taps - 1) - 1) // step + 1
            for length, taps, step, pad, spread in dimensions
        ]
    result = Tensor((image.shape[0], weight.shape[0], *lengths), image.dtype)
    return Cost(Category.CONVOLUTION, 2 * result.size * math.prod(weight.shape[1:]), [image, weight, result])


def _transposed_convolution(inputs: Inputs, stride: int, padding: int, dilation: int, groups: int) -> Cost:
    image, weight = inputs.tensor(0), inputs.tensor(1)
    settings = [_per_dimension(inputs, at, len(weight.shape) - 2) for at in (stride, padding, dilation)]
    lengths = [
        (length - 1) * step - 2 * pad + spread * (taps - 1) + 1
        for length, taps, step, pad, spread in zip(image.shape[2:], weight.shape[2:], *settings, strict=True)
    ]
    result = Tensor((image.shape[0], weight.shape[1] * int(inputs.scalar(groups)), *lengths), image.dtype)
    return Cost(Category.CONVOLUTION, 2 * image.size * math.prod(weight.shape[1:]), [image, weight, result])


def _any_convolution(inputs: Inputs) -> Cost:
    return _transposed_convolution(inputs, 3, 4, 5, 8) if inputs.scalar(6) else _convolution(inputs, 3, 4, 5)


def _convolution_backward(inputs: Inputs, order: Sequence[int] = (0, 1, 2)) -> Cost:
    gradient, image, weight = map(inputs.tensor, order)
    if any(inputs.scalars):
        is_transposed, (for_image, for_weight, _) = inputs.scalar(7), map(bool, inputs.scalar(10))
    else:
        is_transposed = gradient.shape[1] != weight.shape[0] or gradient.shape[-1] >= 2 * image.shape[-1]
        for_image, for_weight = image.shape[1] > _MOST_DATA_CHANNELS, True
    each = 2 * (image if is_transposed else gradient).size * math.prod(weight.shape[1:])
    # Each of the two gradients reads one of these tensors and writes one like the other.
    passes = for_image + for_weight
    return Cost(Category.CONVOLUTION, each * passes, [gradient, *[image, weight] * passes])


def _per_dimension(inputs: Inputs, at: int, count: int) -> list[int]:
    values = [int(value) for value in inputs.scalar(at)]
    return values * count if len(values) == 1 else values


def _attention(
    inputs: Inputs, causal: int, *, heads: int = 1, backward: bool = False, offsets: int | None = None
) -> Cost:
    """`heads` is that dimension's place. `offsets` is the input that packs sequences of several lengths."""
    query, key, value = (inputs.tensor(at + backward) for at in range(3))
    if len(query.shape) != 4 or (offsets is not None and inputs.is_tensor(offsets)):
        raise ValueError("the sequences' lengths are not recorded")
    queries, keys = query.shape[3 - heads], key.shape[3 - heads]
    result = Tensor((*query.shape[:3], value.shape[3]), query.dtype)
    # The backward pass computes the scores again, and then two products for each of the forward two.
    depth = 3 * query.shape[3] + 2 * value.shape[3] if backward else query.shape[3] + value.shape[3]
    per_score = 2 * query.shape[0] * query.shape[heads] * depth
    masked = queries * (queries - 1) // 2 if inputs.scalar(causal) and queries == keys else 0
    tensors = [query, key, value, result] * (1 + backward)
    return Cost(Category.ATTENTION, per_score * queries * keys, tensors, per_score * masked)


def _normalization(inputs: Inputs, flops_each: int, passes: int) -> Cost:
    """Weights and statistics are small beside the tensor, and are left out."""
    tensor = _first_tensor(inputs)
    return Cost(Category.NORMALIZATION, flops_each * tensor.size, [Tensor(*tensor[:2])] * passes)


def _elementwise(
    inputs: Inputs, count: int, flops_each: int = 1, result_dtype: str | None = None, *, masks: bool = False
) -> Cost:
    """The operands are the first `count` inputs. A later tensor is the `out` argument."""
    operands = [inputs.tensor(at) for at in range(count) if inputs.is_tensor(at)] or [inputs.tensor(0)]
    operands.sort(key=lambda tensor: -(element_bytes(tensor.dtype) or 0))
    lengths = zip_longest(*(reversed(tensor.shape) for tensor in operands), fillvalue=1)
    result = Tensor(tuple(map(max, lengths)), result_dtype or operands[0].dtype)
    mask = [Tensor(result.shape, "bool")] if masks else []
    return Cost(Category.ELEMENTWISE, flops_each * result.size, [*operands, result, *mask])


def _for_each(inputs: Inputs, count: int) -> Cost:
    first = inputs.tensor_list(0)
    lists = [at for at in range(1, count) if inputs.shapes[at] and not inputs.is_tensor(at)]
    others = [tensor for at in lists for tensor in inputs.tensor_list(at)]
    return Cost(Category.ELEMENTWISE, sum(tensor.size for tensor in first), [*first, *others, *first])


def _reduction(inputs: Inputs) -> Cost:
    tensor = _first_tensor(inputs)
    return Cost(Category.REDUCTION, tensor.size, [tensor])


def _softmax(inputs: Inputs, count: int) -> Cost:
    return _elementwise(inputs, count, 5)._replace(category=Category.REDUCTION)


def _copy(inputs: Inputs) -> Cost:
    if not inputs.dtypes:
        raise ValueError("a kernel's name does not give both types of a cast")
    return Cost(Category.COPY, 0, [inputs.tensor(0), inputs.tensor(1)])


def _first_tensor(inputs: Inputs) -> Tensor:
    if not inputs.is_tensor(0):
        raise ValueError("the shape is not recorded")
    return inputs.tensor(0)


_UNARY = (
    "abs neg reciprocal sqrt rsqrt exp exp2 expm1 log log2 log1p sin cos tanh sigmoid erf sign sgn floor "
    "ceil round relu leaky_relu elu gelu silu mish softplus hardtanh hardswish hardsigmoid threshold clamp "
    "clamp_min clamp_max nan_to_num bitwise_not logical_not"
)
_BINARY = (
    "add sub rsub mul div pow maximum minimum remainder bitwise_and bitwise_or masked_fill "
    "threshold_backward gelu_backward silu_backward tanh_backward sigmoid_backward leaky_relu_backward "
    "hardtanh_backward hardswish_backward hardsigmoid_backward mish_backward softplus_backward "
    "native_dropout_backward"
)
_FOR_EACH = {1: "sqrt neg abs reciprocal", 2: "add sub mul div lerp maximum", 3: "addcmul addcdiv"}
_BY_NAMES: dict[str, Formula] = {
    "mm bmm mv": partial(_product, first=0),
    "addmm baddbmm addmv _addmm_activation": partial(_product, first=1),
    "_int_mm": partial(_product, first=0, result_dtype="int32"),
    "_scaled_mm": partial(_product, first=0, result_dtype="bfloat16"),
    "convolution _convolution": _any_convolution,
    "cudnn_convolution": partial(_convolution, stride=3, padding=2, dilation=4),
    "miopen_convolution miopen_depthwise_convolution": partial(_convolution, stride=4, padding=3, dilation=5),
    "_conv_depthwise2d": partial(_convolution, stride=4, padding=5, dilation=6),
    "cudnn_convolution_transpose": partial(
        _transposed_convolution, stride=4, padding=2, dilation=5, groups=6
    ),
    "convolution_backward": _convolution_backward,
    "cudnn_convolution_backward miopen_convolution_backward": partial(_convolution_backward, order=(1, 0, 2)),
    "_scaled_dot_product_flash_attention": partial(_attention, causal=4),
    "_scaled_dot_product_efficient_attention _scaled_dot_product_cudnn_attention": partial(
        _attention, causal=6
    ),
    "_scaled_dot_product_flash_attention_backward _scaled_dot_product_efficient_attention_backward": partial(
        _attention, causal=11, backward=True
    ),
    "_scaled_dot_product_cudnn_attention_backward _cudnn_attention_backward": partial(
        _attention, causal=14, backward=True
    ),
    "_cudnn_attention_forward": partial(_attention, causal=10),
    "_flash_attention_forward": partial(_attention, causal=8, heads=2),
    "flash_attn::_flash_attn_forward": partial(_attention, causal=5, heads=2),
    "_flash_attention_backward flash_attn::_flash_attn_backward": partial(
        _attention, causal=11, heads=2, backward=True
    ),
    "_efficient_attention_forward": partial(_attention, causal=9, heads=2, offsets=4),
    "_efficient_attention_backward": partial(_attention, causal=14, heads=2, backward=True, offsets=6),
    "native_layer_norm native_group_norm native_batch_norm cudnn_batch_norm miopen_batch_norm": partial(
        _normalization, flops_each=7, passes=2
    ),
    "native_layer_norm_backward native_group_norm_backward native_batch_norm_backward "
    "cudnn_batch_norm_backward miopen_batch_norm_backward": partial(_normalization, flops_each=14, passes=3),
    "_fused_rms_norm _C::rms_norm": partial(_normalization, flops_each=4, passes=2),
    "_C::fused_add_rms_norm": partial(_normalization, flops_each=5, passes=4),
    "_fused_rms_norm_backward": partial(_normalization, flops_each=8, passes=3),
    _UNARY: partial(_elementwise, count=1),
    _BINARY: partial(_elementwise, count=2),
    "where lerp addcmul addcdiv": partial(_elementwise, count=3),
    "eq ne lt le gt ge logical_and logical_or": partial(_elementwise, count=2, result_dtype="bool"),
    "native_dropout": partial(_elementwise, count=1, masks=True),
    "sum mean amax amin linalg_vector_norm": _reduction,
    "_softmax _log_softmax": partial(_softmax, count=1),
    "_softmax_backward_data _log_softmax_backward_data": partial(_softmax, count=2),
    "copy": _copy,
    "fill": lambda inputs: Cost(Category.COPY, 0, [inputs.tensor(0)]),
    "cat": lambda inputs: Cost(Category.COPY, 0, inputs.tensor_list(0) * 2),
}
_FORMULAS = {name: formula for names, formula in _BY_NAMES.items() for name in names.split()} | {
    f"_foreach_{name}": partial(_for_each, count=count)
    for count, names in _FOR_EACH.items()
    for name in names.split()
}
