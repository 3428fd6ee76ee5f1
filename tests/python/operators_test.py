"""softmax and matmul on NumPy arrays."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest
from honed import resident_bytes
from numpy.testing import assert_array_equal
from reference import assert_close, integers, noise, softmax

import hone
from hone import _runner, _tensor


@pytest.fixture(params=["inline", "streamed"])
def client(request, client, monkeypatch):
    if request.param == "streamed":
        monkeypatch.setattr(_runner, "INLINE_BYTES", 0)
        monkeypatch.setattr(_tensor, "CHUNK_BYTES", 64)
    return client


@pytest.mark.parametrize("options", [{}, {"log": True}, {"axis": 0}, {"axis": 1, "beta": -0.5}])
def test_softmax_gives_a_plain_array(client, options):
    x = noise(3, 5, 40)
    y = client.softmax(x, **options)
    assert type(y) is np.ndarray and y.dtype == np.float32
    assert y.flags.writeable and y.flags.aligned and y.flags.c_contiguous
    assert_close(y, softmax(x, **options))


def test_matmul_with_every_option(client):
    a, b, c = integers(7, 5), integers(6, 7), integers(6)
    options = {"transpose_a": True, "transpose_b": True, "alpha": 2, "beta": -1}
    y = client.matmul(a, b, bias=c, activation="relu", **options)
    assert_array_equal(y, np.maximum(2 * a.T @ b.T - c, 0), strict=True)


@pytest.mark.parametrize(
    "a, b",
    [
        ((4,), (4,)),
        ((4,), (2, 4, 3)),
        ((2, 3, 4), (4,)),
        ((2, 1, 3, 4), (5, 4, 6)),
        ((3, 0), (0, 2)),
        ((0, 4), (4, 2)),
        ((1, 3, 4), (0, 4, 2)),
    ],
)
def test_matmul_broadcasts_like_numpy(client, a, b):
    a, b = integers(*a), integers(*b)
    y = client.matmul(a, b, bias=2.0)
    assert type(y) is np.ndarray
    assert_array_equal(y, np.asarray(a @ b + np.float32(2)), strict=True)


def test_matmul_merges_and_splits_rows(client):
    a, b = integers(2, 3, 5, 7), integers(7, 4)
    assert_array_equal(client.matmul(a, b, input_3d=True), (a @ b).reshape(2, 15, 4), strict=True)
    y = client.matmul(a.swapaxes(2, 3), b, input_3d=True, output_depth=5, transpose_a=True)
    assert_array_equal(y, (a @ b).reshape(2, 5, 3, 4), strict=True)


LAYOUTS = {
    "fortran": np.asfortranarray,
    "strided": lambda x: np.repeat(x, 2, -1)[..., ::2],
    "reversed": lambda x: x[::-1].copy()[::-1],
    "big-endian": lambda x: x.astype(">f4"),
    "big-endian float64": lambda x: x.astype(">f8"),
    "read-only": lambda x: np.frombuffer(x.tobytes(), x.dtype).reshape(x.shape),
    "unaligned": lambda x: np.frombuffer(b"." + x.tobytes(), x.dtype, offset=1).reshape(x.shape),
    "int32": lambda x: x.astype(np.int32),
    "int64": lambda x: x.astype(np.int64),
    "list": np.ndarray.tolist,
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_gives_the_same_bits(client, layout):
    x = integers(3, 5, 40)
    assert_array_equal(client.softmax(LAYOUTS[layout](x)), client.softmax(x), strict=True)


def test_broadcast_and_empty_arrays(client):
    assert_close(client.softmax(np.broadcast_to(np.float32(1), (2, 50))), np.full((2, 50), 0.02))
    assert client.softmax(np.zeros((3, 0, 2)), dtype="bf16").shape == (3, 0, 2)


def test_half_precision(client):
    x = noise(4, 50).astype(np.float16)
    y = client.softmax(x)
    assert y.dtype == np.float16
    assert_close(y, softmax(x), rounding=2**-11)
    assert_array_equal(client.softmax(x.astype(float), dtype=np.float16), y, strict=True)

    x = noise(4, 50).astype(ml_dtypes.bfloat16)
    y = client.softmax(x)
    assert y.dtype == np.float32
    assert_close(y, softmax(x), rounding=2**-8)
    assert_array_equal(client.softmax(noise(4, 50), dtype="bf16"), y, strict=True)
    assert_array_equal(client.softmax(np.asfortranarray(x)), y, strict=True)


def test_a_bias_follows_the_operands(client):
    a = integers(3, 3).astype(np.float16)
    y = client.matmul(a, a, bias=np.arange(3))
    assert_array_equal(y, a @ a + np.arange(3, dtype=np.float16), strict=True)


@pytest.mark.parametrize(
    "held, options, step, quantization",
    [
        (np.uint8, {"scale": 0.05, "zero_point": 3}, 0.05, (1 / 256, 0)),
        (np.int8, {"scale": np.array(0.05)}, 0.05, (1 / 256, -128)),
        (np.int8, {"frac_bits": np.int64(5)}, 2**-5, (2**-5, 0)),
        (">i2", {"frac_bits": 12}, 2**-12, (2**-12, 0)),
    ],
)
def test_quantized(client, held, options, step, quantization):
    x = np.random.default_rng(0).integers(0, 100, (5, 9)).astype(held)
    y = client.softmax(x, **options)
    assert y.dtype.name == x.dtype.name
    assert client.last_reply.quantization == hone.Quantization(*quantization)
    scale, zero_point = quantization
    assert np.abs(y - (softmax(x * step) / scale + zero_point)).max() <= 1


def test_the_reply_is_each_threads_own(client):
    config = client.explain("softmax", shape=(2, 8)).config
    client.softmax(noise(2, 8), config=config)

    def work(rows):
        x = noise(rows, 33)
        assert_close(client.softmax(x), softmax(x))
        return client.last_reply.origin

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(work, range(1, 30))) == {"default"}
    reply = client.last_reply
    assert (reply.device, reply.config, reply.origin) == ("cpu", config, "forced")
    assert reply.kernel_us > 0 and reply.quantization is None


@pytest.mark.parametrize("out", [np.empty((4, 9), "f4"), np.empty((9, 4), ">f4").T])
def test_out(client, out):
    assert client.softmax(noise(4, 9), out=out) is out
    assert_close(out, softmax(noise(4, 9)))


def test_an_array_is_never_a_constant_b_and_leaves_nothing(start, monkeypatch):
    monkeypatch.setattr(_runner, "INLINE_BYTES", 0)
    with hone.connect(start().address) as client:
        client.matmul(noise(2, 3), noise(3, 4), tune="never")
        assert resident_bytes(client) == 0
        client.matmul(noise(2, 3), client.upload(noise(3, 5)), tune="never")
        assert {miss.problem for miss in client.cache.misses()} == {
            "matmul --shape 2x4x3",
            "matmul --shape 2x5x3 --constant-b",
        }


X = noise(3, 4)


@pytest.mark.parametrize(
    "call, words",
    [
        (lambda c: c.matmul(X, X), "inner sizes differ"),
        (lambda c: c.matmul(X, X, out=np.empty(1, "f4")), "inner sizes differ"),
        (lambda c: c.matmul(X, X.T, activation="rleu"), "rleu"),
        (lambda c: c.matmul(X, X.T.astype("f2")), "a holds float32 and b holds float16"),
        (lambda c: c.matmul(1.0, X), "scalar"),
        (lambda c: c.softmax(np.float32(1)), "softmax"),
        (lambda c: c.softmax(X, axis=2), "axis"),
        (lambda c: c.softmax(X, axis=1.5), "axis is 1.5"),
        (lambda c: c.softmax(X, axis=[0]), r"axis is \[0\]"),
        (lambda c: c.softmax(X, tune="soon"), "never, background, now"),
        (lambda c: c.softmax(X, dtype="f64"), "f32, f16"),
        (lambda c: c.softmax(X, dtype="qs8", frac_bits=3), "needs int8"),
        (lambda c: c.softmax(X.astype("i1")), "scale= or frac_bits="),
        (lambda c: c.softmax(X.astype("i1"), dtype="qs8"), "needs frac_bits="),
        (lambda c: c.softmax(X * 1j), "complex64"),
        (lambda c: c.softmax(np.ma.masked_less(X, 0)), "masked"),
        (lambda c: c.softmax(X, out=np.empty((4, 3), "f4")), r"\(4, 3\)"),
        (lambda c: c.softmax(X, out=np.empty((3, 4))), "float64"),
        (lambda c: c.softmax(X, out=X.copy(), keep=True), "not both"),
    ],
)
def test_a_bad_call_names_its_fault(client, call, words):
    with pytest.raises(hone.InvalidArgumentError, match=words) as raised:
        call(client)
    assert raised.value.code == "INVALID_ARGUMENT" and isinstance(raised.value, ValueError)
    assert not hasattr(client, "last_reply")


def test_an_error_carries_the_daemons_message_and_code(client, daemon):
    with pytest.raises(hone.NotFoundError) as raised:
        client.softmax(X, device="opencl:9")
    stated = daemon.hone("explain", "softmax", "--shape", "3x4", "--device", "opencl:9")
    assert raised.value.message in stated.stderr and "opencl:9" in raised.value.message
    with pytest.raises(hone.Error) as raised:
        client.tune("softmax", X)
    copy = pickle.loads(pickle.dumps(raised.value))
    assert (copy.code, copy.message) == ("FAILED_PRECONDITION", raised.value.message)


def test_a_misspelt_keyword_is_refused(client):
    with pytest.raises(TypeError, match="transpose_c"):
        client.matmul(X, X.T, transpose_c=True)
