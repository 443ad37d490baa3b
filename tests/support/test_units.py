import pytest
from hypothesis import given
from hypothesis import strategies as st

from lanescope.support.errors import LanescopeError
from lanescope.support.text import printable, short_name
from lanescope.support.units import (
    TIME_UNITS,
    exact_time,
    parse_range,
    parse_time,
    rounded_time,
    short_time,
    size_text,
)


@given(st.integers(-(2**62) + 1, 2**62 - 1), st.sampled_from([None, *TIME_UNITS]), st.booleans())
def test_an_exact_time_reads_back_to_the_nanosecond(ns, unit, trim):
    assert parse_time(exact_time(ns, unit, trim=trim).replace(",", "")) == ns


@pytest.mark.parametrize(
    ("ns", "text"), [(0, "0 ns"), (1234, "1.234 µs"), (999_960, "1 ms"), (-2_345_678, "-2.346 ms")]
)
def test_short_times_keep_four_digits(ns, text):
    assert short_time(ns) == text


@pytest.mark.parametrize("text", ["5:6", "2ms:1ms", "1ms", "1e3ms:", "nan s:", "9999999999h:"])
def test_a_range_that_is_not_one_is_refused(text):
    with pytest.raises(LanescopeError):
        parse_range(text)


@pytest.mark.parametrize(
    ("name", "short"),
    [
        ("void at::native::fill<4, at::Op<float> >(int, float*)", "fill"),
        ("void at::native::(anonymous namespace)::norm<float>(long)", "norm"),
        ("scale(float*, int)", "scale"),
        ("aten::add", "aten::add"),
        ("Memcpy HtoD (Pinned -> Device)", "Memcpy HtoD (Pinned -> Device)"),
        ("train.py(12): main", "train.py(12): main"),
    ],
)
def test_only_cpp_names_are_shortened(name, short):
    assert short_name(name) == short


def test_control_characters_are_spelt_out():
    assert printable("a\x1b[31m\n\u202eé") == r"a\x1b[31m\n\u202eé"


@pytest.mark.parametrize(
    ("ns", "text"),
    [
        (0, "0 ns"),
        (512, "512 ns"),
        (27_000_000, "27.00 ms"),
        (1_081_515_642, "1.082 s"),
        (999_960, "1.000 ms"),
        (-853_249, "-853.2 µs"),
        (3_600_400_000_000, "3,600 s"),
    ],
)
def test_a_sum_has_four_digits(ns, text):
    assert rounded_time(ns) == text


@pytest.mark.parametrize(
    ("count", "binary", "text"),
    [
        (0, False, "0 B"),
        (999, False, "999 B"),
        (999.6, False, "1.00 kB"),
        (12_993_788_604, False, "12.99 GB"),
        (99_996, False, "100.0 kB"),
        (-186_060, False, "-186.1 kB"),
        (999_960, False, "1.00 MB"),
        (123e14, False, "12.30 PB"),
        (1023 * 1024, True, "1,023 KiB"),
        (2**20 - 1, True, "1.00 MiB"),
        (float("inf"), False, "inf B"),
    ],
)
def test_a_size_has_at_most_four_digits(count, binary, text):
    assert size_text(count, binary=binary) == text
