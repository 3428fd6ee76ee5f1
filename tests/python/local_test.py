"""hone.local(), on NumPy's arrays and through DLPack."""

import multiprocessing
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from ctypes import CDLL

import ml_dtypes
import numpy as np
import pytest
from honed import BIN
from reference import assert_close, integers, noise, softmax

import hone


@pytest.fixture(autouse=True)
def environment(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(BIN), prepend=":")
    monkeypatch.setenv("HONE_CACHE", str(tmp_path / "cache.db"))


@pytest.fixture
def engine():
    with hone.local(cuda=False) as engine:
        yield engine


class Foreign:
    """A tensor of some other library."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def test_operators(engine):
    a, b, bias, residual = integers(2, 5, 7), integers(9, 7), integers(9), integers(2, 5, 9)
    y = engine.matmul(a, b, bias=bias, residual=residual, transpose_b=True, activation="relu")
    np.testing.assert_array_equal(y, np.maximum(a @ b.T + bias, 0) + residual)
    np.testing.assert_array_equal(engine.matmul(a, b.T, residual=residual), a @ b.T + residual)
    assert_close(engine.run("softmax", a, axis=1, log=True), softmax(a, 1, log=True))
    assert engine.matmul(a[:0], b.T).shape == (0, 5, 9)
    assert engine.matmul(b[0], b[0]) == b[0] @ b[0]


@pytest.mark.parametrize("dtype", ["f2", ">f4", "f8", "i4", ml_dtypes.bfloat16])
def test_it_gives_what_a_daemon_gives(engine, client, dtype):
    x = integers(6, 50).astype(dtype)[:, ::2]
    y, served = engine.softmax(x), client.softmax(x)
    assert y.dtype == served.dtype
    np.testing.assert_array_equal(y, served)


def error(y, exact):
    return np.linalg.norm(y - exact) / np.linalg.norm(exact)


@pytest.mark.parametrize("config", ["packed:kc=2048,split=n", "direct:kc=2048,split=n"])
def test_a_long_sum_is_as_exact_as_a_short_one(engine, config):
    a, b = noise(24, 2048), noise(2048, 96)
    assert error(engine.matmul(a, b, config=config), a.astype("f8") @ b) < 4e-7


def test_softmax_in_f32_is_exact_to_its_last_bits(engine):
    assert error(engine.softmax(noise(200, 6)), softmax(noise(200, 6))) < 1e-7


def test_nothing_is_copied(engine):
    x = noise(500, 1000)
    x.flags.writeable = False
    out = engine.softmax(x)
    tracemalloc.start()
    assert engine.softmax(x, beta=2, out=out) is out
    engine.softmax(Foreign(x), beta=2, out=Foreign(out))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 10
    assert_close(out, softmax(x, beta=2))


def test_out_may_be_an_operand_or_strided(engine):
    a = integers(40, 40)
    product, wide = a @ a, np.zeros((40, 80), "f4")
    engine.matmul(a, a, out=wide[:, ::2])
    engine.matmul(a, a, out=a)
    np.testing.assert_array_equal(a, product)
    np.testing.assert_array_equal(wide[:, ::2], product)


@pytest.mark.parametrize(
    "options, message",
    [
        ({"axis": 3}, "axis is 3"),
        ({"device": "cuda:0"}, "the operands are on cpu"),
        ({"keep": True}, "keep is for a daemon"),
        ({"tune": "soon"}, "tune is 'soon'"),
        ({"out": np.zeros(3, "f4")}, "out has the shape"),
        ({"config": "nothing"}, "nothing"),
    ],
)
def test_bad_calls(engine, options, message):
    with pytest.raises(hone.InvalidArgumentError, match=message):
        engine.softmax(noise(2, 3), **options)


def test_tuning_and_the_cache(engine, tmp_path):
    x = noise(8, 100)
    engine.softmax(x)
    assert [miss.problem for miss in engine.cache.misses()] == ["softmax --shape 8x100"]
    seen = []
    result = engine.tune("softmax", x, trials=3, progress=seen.append)
    assert len(seen) == 3
    assert engine.tune("softmax", x, trials=3, resume=True).trials == 0
    explained = engine.explain("softmax", x)
    assert (explained.origin, explained.config) == ("tuned", result.config)
    assert engine.sweep("op,shape\nsoftmax,4x9\n", trials=1).job.state == "done"
    with hone.local(tmp_path / "other.db", cuda=False) as other:
        assert other.cache.import_(engine.cache.export()).entries == 2


def test_an_exception_stops_a_tuning(engine):
    def stop(progress):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        engine.tune("matmul", shape="64x64x64", effort="exhaustive", progress=stop)
    assert not engine.cache.list()


def test_misses_are_saved_as_python_exits(engine):
    program = "import hone; engine = hone.local(); engine.softmax([1, 2, 3])"
    subprocess.run([sys.executable, "-c", program], check=True)
    assert [miss.problem for miss in engine.cache.misses()] == ["softmax --shape 3"]


@pytest.mark.parametrize("openmp", [None, "libgomp.so.1"])
def test_threads(openmp):
    CDLL("libgomp.so.1")
    b = integers(300, 400)
    with hone.local(threads=2, openmp=openmp) as engine, ThreadPoolExecutor(3) as pool:
        operands = [integers(rows, 300) for rows in range(1, 200, 7)]
        for a, y in zip(operands, pool.map(lambda a: engine.matmul(a, b), operands), strict=True):
            np.testing.assert_array_equal(y, a @ b)
    with pytest.raises(hone.InvalidArgumentError, match="does not use OpenMP"):
        hone.local(openmp="libm.so.6")
    assert hone.local(threads=1).devices()[0].compute_units == 1


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_or_closed_engine_says_so(engine):
    def in_child():
        with pytest.raises(hone.Error, match="forked"):
            engine.softmax([1, 2])
        engine.close()

    child = multiprocessing.get_context("fork").Process(target=in_child)
    child.start()
    child.join()
    assert child.exitcode == 0
    engine.close()
    with pytest.raises(hone.Error, match="closed"):
        engine.softmax([1, 2])


def test_the_client_alone_says_what_is_missing():
    command = [sys.executable, "-c", "import hone; hone.local()"]
    ended = subprocess.run(command, env={"PATH": ""}, capture_output=True, text=True)
    assert "install the binary wheel" in ended.stderr
