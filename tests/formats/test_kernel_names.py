from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lanescope.analysis.search import chosen_names, matching_names
from lanescope.analysis.variants import distinct_names, is_variant
from lanescope.formats.kernel_names import display_name
from lanescope.loading.reading import read_trace
from lanescope.model.kinds import Kind
from lanescope.model.query import Query
from lanescope.support.text import printable
from sketch import Sketch

SGEMM = "void cutlass::Kernel2<cutlass_80_simt_sgemm_256x128_8x4_nn_align1>(cutlass_80_simt_sgemm::Params)"
MUL = (
    "void at::native::vectorized_elementwise_kernel<4, at::native::BinaryFunctor<{0}, {0}, {0}, "
    "at::native::binary_internal::MulFunctor<{0}> >, std::array<char*, 3ul> >(int, float)"
)


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        (SGEMM, "sgemm 256x128 nn"),
        ("ampere_sgemm_32x32_sliced1x4_tn", "sgemm 32x32 tn"),
        ("ampere_bf16_s16816gemm_bf16_128x256_ldg8_f2f_stages_64x3_nt", "gemm bf16 128x256 nt"),
        ("sm90_xmma_gemm_f32f32_tf32f32_f32_nt_n_tilesize256x64x32_execute_kernel", "gemm tf32 256x64 nt"),
        ("sm80_xmma_wgrad_implicit_gemm_f16f16_f16f32_f32_nhwc_tilesize64x128x32", "conv wgrad fp16 64x128"),
        ("nvjet_sm90_tst_128x160_64x5_4x1_v_bz_NTT", "gemm bf16 128x160 nt"),
        ("Cijk_Alik_Bljk_HHS_BH_MT64x32x256_MI16x16x1_SN", "gemm fp16 64x32 tn"),
        (MUL.format("float"), "Mul (elementwise)"),
        (MUL.format("float")[:150], "Mul (elementwise)"),
        (
            "void at::native::elementwise_kernel<(int)128, (int)2, void at::native::gpu_kernel_impl_nocast<"
            "<unnamed>::tanh_kernel_cuda(at::TensorIterator &)::[lambda() (instance 1)]>>(int, T3)",
            "Tanh (elementwise)",
        ),
        (
            "void at::native::reduce_kernel<512, 1, ReduceOp<float, at::native::MeanOps<float> > >(T3)",
            "Mean (reduction)",
        ),
        (
            "void cutlass::device_kernel<flash::enable_sm90_or_later<flash::FlashAttnFwdSm90<int> > >(T1)",
            "FlashAttnFwdSm90",
        ),
        ("std::enable_if<!(false), void>::type internal::gemvx::kernel<int, float>(Params)", "gemvx"),
        ("std::enable_if<((8)>(0)), void>::type vllm::rms_norm_kernel<float, 8>(float*)", "rms_norm_kernel"),
        ("_ZN5aiter24add_rmsnorm_quant_kernelIDF16bLi256ELb0EEEvPT0_", "add_rmsnorm_quant_kernel"),
        (
            "_ZN7cutlass6KernelINS_4conv23ImplicitGemmConvolutionILi64EEEEEvNT_6ParamsE",
            "ImplicitGemmConvolution",
        ),
        (
            "_ZN17cutlass__5x_cudnn6KernelINS_4conv6kernel23ImplicitGemmConvolutionINS1_11threadblock22Implicit"
            "GemmMultistageINS_4gemm9GemmShapeILi64ELi128ELi32EEENS4_52Conv2dWgradOutputGradientTileAccess"
            "IteratorOptimizedINS_11MatrixShapeILi64ELi32EEENS_10bfloat16_tE",
            "conv wgrad bf16 64x128",
        ),
        (
            "void cutlass::Kernel<ImplicitGemmConvolution<ImplicitGemmMultistage<GemmShape<128, 64, 32>, "
            "Conv2dFpropActivationTileAccessIteratorOptimized<MatrixShape<128, 32>, half_t> > > >(T1)",
            "conv fprop fp16 128x64",
        ),
        ("fmha_cutlassF_bf16_aligned_64x128_rf_sm80", "attention fprop bf16 64x128"),
        (
            "fmha_cutlassB_f32_aligned_64x64_k64_dropout_sm80(PyTorchMemEffAttention::Kernel<float>::Params)",
            "attention bprop 64x64",
        ),
        (
            "void at::native::multi_tensor_apply_kernel<TensorListMetadata<3>, "
            "at::native::PointwiseOpScalarFunctor<float, 3, 3, 0>, std::multiplies<float>, float>(T1)",
            "Addcmul (foreach)",
        ),
        ("void at::native::(anonymous namespace)::cunn_SoftMaxForward<4, float>(float*)", "SoftMaxForward"),
        ("void at::native::vectorized_layer_norm_kernel<float, float>(int)", "layer_norm_kernel"),
        ("void mine::vectorized_add<float>(float*)", "vectorized_add"),
        ("_ZN2ck6device23kernel_grouped_conv_fwdILi64EEEvv", "grouped_conv_fwd"),
        ("gpu_fill(ROCDeviceArray<Float64, 1, 1>, Float64) [clone .kd]", "gpu_fill"),
        ("ncclDevKernel_AllReduce_Sum_bf16_RING_LL(ncclDevKernelArgsStorage<4096ul>)", "AllReduce (NCCL)"),
        ("triton_poi_fused_add_mul_3", "add_mul_3 (Triton)"),
        ("void kernel<float, 4>(float*)", "kernel"),
        ("void reduce_kernel(Particle*)", "reduce_kernel"),
        ("saxpy(double *, int)", "saxpy"),
        *(
            (name, name)
            for name in ("cutlass_scaled_mm", "nccl:all_reduce", "train.py(12): main", "_Z", "f(x)")
        ),
    ],
)
def test_a_kernel_is_named_for_what_it_does(name, shown):
    assert display_name(name) == shown


def test_kernels_that_read_the_same_are_told_apart_by_their_type():
    names = [MUL.format("float"), MUL.format("c10::BFloat16"), SGEMM]
    assert list(distinct_names(names).values()) == [
        "Mul (elementwise) [float]",
        "Mul (elementwise) [BFloat16]",
        "sgemm 256x128 nn",
    ]


def test_one_word_on_the_command_line_means_the_recorded_name_alone():
    sketch = Sketch()
    for at, name in enumerate((SGEMM, "nvjet_tst_64x8_64x16_4x1_v_bz_TNT")):
        sketch.kernel(name, at * 10, at * 10 + 5)
    trace = sketch.finish()
    assert [trace.names[at] for at in np.flatnonzero(chosen_names(trace, "gemm"))] == [SGEMM]
    assert [trace.names[at] for at in np.flatnonzero(chosen_names(trace, "sgemm 256x128"))] == [SGEMM]
    assert matching_names(trace, "GEMM").sum() == matching_names(trace, r"^s?gemm ", regex=True).sum() == 2


PIECES = [
    "void ",
    "_Z",
    "N",
    "3foo",
    "9",
    "f",
    "::",
    "<",
    ">",
    "(",
    ")",
    ", ",
    "Kernel",
    "int",
    "\n",
    "é",
    "1",
    "2",
]


@settings(max_examples=200, deadline=None, derandomize=True)
@given(
    st.lists(st.lists(st.sampled_from(PIECES), min_size=1, max_size=9).map("".join), unique=True, max_size=6)
)
def test_any_names_get_distinct_printable_texts(names):
    shown = distinct_names(names)
    assert len(set(shown.values())) == len(names)
    for name, text in shown.items():
        assert text == printable(text) != ""
        assert text == display_name(name) or [other for other in names if is_variant(other, text)] == [name]


@pytest.mark.parametrize("program", ["finetune", "vision", "generate"])
def test_every_name_in_a_table_finds_its_kernel(program):
    trace = read_trace(Path(__file__).parents[1] / "fixtures" / "everyday" / f"{program}.lanes")
    ids = {trace.names[at]: at for at in np.unique(trace.events.name[Query(kinds=[Kind.KERNEL]).ids(trace)])}
    shown = distinct_names(ids)
    assert len(set(shown.values())) == len(ids) > 10
    for name, text in shown.items():
        assert not text.startswith(("Kernel", "void", "_Z")) and "elementwise_kernel " not in text
        assert not text.startswith(("fmha_", "ImplicitGemm", "PointwiseOp"))
        assert matching_names(trace, name)[ids[name]] and chosen_names(trace, name)[ids[name]]
        for found in (matching_names(trace, text), chosen_names(trace, text)):
            assert found[ids[name]]
            assert text == display_name(name) or found[list(ids.values())].sum() == 1
