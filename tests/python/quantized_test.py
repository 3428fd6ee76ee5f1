"""Quantised matmul, through a daemon and in this process. Every sum here is exact."""

import numpy as np
import pytest
from honed import BIN
from numpy.testing import assert_array_equal

import hone

M, N, K, GROUP = 3, 32, 96, 32
FORM = {"b_bits": 4, "b_group": GROUP, "transpose_b": True}

random = np.random.default_rng(1)
A = random.integers(-3, 4, (M, K)).astype(np.float32)
CODES = random.integers(0, 16, (N, K), np.uint8)
SCALES = random.integers(1, 5, (N, K // GROUP)).astype(np.float32)
ZEROS = random.integers(0, 16, SCALES.shape)


def product(scales=SCALES, zeros=ZEROS):
    return A @ (scales.repeat(GROUP, 1) * (CODES - zeros.repeat(GROUP, 1))).T


@pytest.fixture(params=["daemon", "local"])
def engine(request, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(BIN), prepend=":")
    if request.param == "local":
        return hone.local(tmp_path / "db")
    return request.getfixturevalue("client")


def test_every_way_to_store_codes_gives_the_same(engine):
    tables = {"b_scales": SCALES, "b_zeros": ZEROS}
    assert_array_equal(engine.matmul(A, CODES, **tables, **FORM), product())
    signed = CODES.astype(np.int8) - 8
    y = engine.matmul(A, signed, b_scales=SCALES, b_zeros=ZEROS - 8, **FORM)
    assert_array_equal(y, product())
    pairs = CODES[:, ::2] | CODES[:, 1::2] << 4
    assert_array_equal(engine.matmul(A, pairs, **tables, **FORM, b_packing="pairs"), product())

    halves = CODES.reshape(N // 16, 16, K // 8, 2, 4)
    panels = (halves[:, :, :, 0] | halves[:, :, :, 1] << 4).swapaxes(1, 2).reshape(N // 16, -1, 64)
    tables = {name: x.reshape(N // 16, 16, -1).swapaxes(1, 2) for name, x in tables.items()}
    y = engine.matmul(A, panels, **tables, b_bits=4, b_group=GROUP, b_packing="panels")
    assert_array_equal(y, product())


def test_integers_give_floats_or_integers(engine):
    a, codes, bias = (A + 100).astype(np.uint8), CODES.T.astype(np.int8), np.arange(N)
    form = {"b_scales": 0.5, "scale": 2, "zero_point": 100, "bias": bias}
    assert_array_equal(
        engine.matmul(a, codes, **form), (A @ codes + bias).astype("f4"), strict=True
    )
    y = engine.matmul(a, codes, **form, out_scale=1, out_zero_point=60)
    assert_array_equal(y, np.clip(A @ codes + bias + 60, 0, 255).astype(np.uint8), strict=True)


@pytest.mark.parametrize(
    ("codes", "options", "cause"),
    [
        (CODES + 1, {"b_scales": SCALES}, "B holds 16, but a width of 4 bits"),
        (CODES.astype(np.int8), {"b_scales": SCALES}, "only -8 to 7"),
        (CODES, {"b_scales": SCALES, "b_zeros": 200}, "holds 200"),
        (CODES, {"b_scales": SCALES, "b_zeros": -1}, "beyond u8"),
        (CODES, {"b_scales": SCALES, "b_zeros": 7.5}, "float64"),
        (CODES, {}, "b.scales"),
        (CODES.astype(np.int64), {"b_scales": SCALES}, "uint8 or int8"),
    ],
)
def test_bad_weights_are_refused(engine, codes, options, cause):
    with pytest.raises(hone.InvalidArgumentError, match=cause):
        engine.matmul(A, codes, **options, **FORM)


def test_an_integer_a_needs_its_scale(engine):
    with pytest.raises(hone.InvalidArgumentError, match="qasymm8 data needs scale"):
        engine.matmul(CODES, CODES.T, b_scales=1.0, dtype="qasymm8")


def test_a_batch_shares_one_b(engine):
    batched = engine.explain("matmul", shape="3x32x64", batch=2, b_bits=4)
    stated = engine.explain("matmul", a_shape="2x3x64", b_shape="64x32", b_bits=4)
    assert batched.problem == stated.problem


def test_bytes_without_scales_are_still_converted_on_request(engine):
    assert_array_equal(engine.matmul(A, CODES, transpose_b=True, dtype="f32"), A @ CODES.T)


@pytest.mark.parametrize("device", ["cpu", "opencl:0"])
def test_resident_codes_are_packed_again_for_other_scales(start, device):
    with hone.connect(start("--read-only", opencl=True).address) as client:
        codes, zeros = (client.upload(x.astype(np.uint8), device=device) for x in (CODES, ZEROS))
        for scales in (SCALES, SCALES, 2 * SCALES, 3 * SCALES):
            for given in (scales, client.upload(scales, device=device)):
                y = client.matmul(A, codes, b_scales=given, b_zeros=zeros, **FORM)
                assert_array_equal(y, product(scales))


def test_resident_codes_are_checked_too(client):
    codes = client.upload(CODES + 1, device="cpu")
    for _ in range(2):
        with pytest.raises(hone.InvalidArgumentError, match="holds 16"):
            client.matmul(A, codes, b_scales=SCALES, **FORM)
