import math

import pytest
import torch

from sweep.ops.low_precision.quantization import dequantize_nvfp4, quantize_fp8, quantize_nvfp4

E4M3 = torch.float8_e4m3fn
MAGNITUDES = [0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0]
ALL_CODES = MAGNITUDES + [-size for size in MAGNITUDES]
MIDPOINTS = [0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5.0]


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param


def in_hex(tensor):
    return bytes(tensor.view(torch.uint8).flatten().tolist()).hex()


@pytest.mark.parametrize(
    ("values", "packed", "scales"),
    [
        pytest.param(ALL_CODES, "1032547698badcfe", "38", id="all codes"),
        pytest.param([v / 32 for v in ALL_CODES], "1032547698badcfe", "10", id="a small scale"),
        pytest.param([v / 512 for v in ALL_CODES], "1032547698badcfe", "01", id="the least scale"),
        pytest.param([v * 448 for v in ALL_CODES], "1032547698badcfe", "7e", id="the largest"),
        pytest.param(
            [*MIDPOINTS, 6, *(-v for v in MIDPOINTS), -6], "20426476a8caecfe", "38", id="ties"
        ),
        pytest.param(
            [*(v + 2**-21 for v in MIDPOINTS), 6, *(v - 2**-21 for v in MIDPOINTS), 6],
            "2143657710325476",
            "38",
            id="beside ties",
        ),
        pytest.param([0.0] * 16, "00" * 8, "00", id="zeros"),
        pytest.param([1e-3] * 16, "00" * 8, "00", id="a scale that rounds to zero"),
        pytest.param([1e6, -math.inf, 448] + [0] * 13, "f702" + "00" * 6, "7e", id="saturation"),
        # 6.375 / 6 lies between the scales 1 and 1.125. With the even one, 5.25 is nearest to 6.
        pytest.param([6.375, 5.25] + [0] * 14, "77" + "00" * 7, "38", id="a tie of scales"),
        pytest.param([6] * 16 + [-12] * 16, "77" * 8 + "ff" * 8, "3840", id="two blocks"),
    ],
)
def test_nvfp4_has_the_bytes_of_its_format(values, packed, scales, device):
    got = quantize_nvfp4(torch.tensor(values, dtype=torch.float32, device=device))
    assert [part.dtype for part in got] == [torch.uint8, E4M3]
    assert [in_hex(part) for part in got] == [packed, scales]


def test_every_code_is_dequantised_exactly_under_every_scale(device):
    packed = torch.tensor(list(bytes.fromhex("1032547698badcfe")), dtype=torch.uint8).repeat(256, 1)
    scales = torch.arange(256).to(torch.uint8).view(E4M3)[:, None]
    got = dequantize_nvfp4(packed.to(device), scales.to(device)).cpu()
    wanted = torch.tensor(ALL_CODES) * scales.float()
    torch.testing.assert_close(got, wanted, rtol=0, atol=0, equal_nan=True)


def test_each_value_takes_the_nearest_code_whatever_the_layout(device):
    x = torch.randn(48, 5, 3, dtype=torch.bfloat16, device=device).permute(2, 1, 0)
    packed, scales = quantize_nvfp4(x)
    assert packed.shape == (3, 5, 24) and packed.is_contiguous() and scales.is_contiguous()
    choices = scales.float().repeat_interleave(16, -1)[..., None] * x.new_tensor(ALL_CODES)
    least = (choices - x[..., None]).abs().amin(-1)
    assert torch.equal((dequantize_nvfp4(packed, scales) - x).abs(), least)


def test_a_nan_spoils_its_own_block_and_no_other():
    x = torch.ones(32).index_fill(0, torch.tensor(3), torch.nan)
    assert dequantize_nvfp4(*quantize_nvfp4(x)).isnan().tolist() == [True] * 16 + [False] * 16


@pytest.mark.parametrize("size", [1e-30, 0.1, 1e30])
def test_fp8_uses_its_whole_range(size, device):
    x = (torch.randn(7, 33, device=device) * size).bfloat16().T
    values, scale = quantize_fp8(x)
    assert values.dtype == E4M3 and values.is_contiguous() and scale.shape == ()
    assert values.float().abs().max() == 448
    # Half a step of 3 fraction bits, or of the subnormals.
    torch.testing.assert_close(values.float(), x / scale.view(1), rtol=2**-4, atol=2**-10)


def test_fp8_keeps_zeros_and_does_not_hide_a_nan():
    values, scale = quantize_fp8(torch.zeros(4))
    assert in_hex(values) == "00" * 4 and scale == 1
    assert quantize_fp8(torch.tensor([1, torch.nan]))[1].isnan()


@pytest.mark.parametrize(
    ("function", "arguments", "cause"),
    [
        (quantize_fp8, [torch.ones(4, dtype=torch.int32)], "not torch.int32"),
        (quantize_nvfp4, [torch.ones(2, 24)], r"multiple of 16, but x is \[2, 24\]"),
        (dequantize_nvfp4, [torch.ones(8), torch.ones(1).to(E4M3)], "packed must be a tensor of"),
        (dequantize_nvfp4, [torch.ones(8).byte(), torch.ones(1)], "scales must be a tensor of"),
        (dequantize_nvfp4, [torch.ones(4).byte(), torch.ones(1).to(E4M3)], "8 bytes for each"),
        (dequantize_nvfp4, [torch.ones(16).byte(), torch.ones(1).to(E4M3)], r"must be \[2\]"),
    ],
)
def test_bad_input_is_named(function, arguments, cause):
    with pytest.raises(ValueError, match=cause):
        function(*arguments)


@pytest.mark.slow
def test_compiled_quantisers_give_the_same_values(device):
    def both(x):
        pair = quantize_nvfp4(x)
        return *pair, dequantize_nvfp4(*pair), *quantize_fp8(x)

    x = torch.randn(64, 96, dtype=torch.bfloat16, device=device)
    x[0, 0] = 7  # The fp8 scale is then a power of two, and no division rounds.
    for got, wanted in zip(torch.compile(both, fullgraph=True)(x), both(x), strict=True):
        assert torch.equal(got.float(), wanted.float())
