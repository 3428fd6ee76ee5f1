"""Resident tensors, chains, shared memory and the session that owns them."""

import gc
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest
from honed import resident_bytes, wait_until
from numpy.testing import assert_array_equal
from reference import assert_close, integers, noise, softmax

import hone
from hone import _session


@pytest.mark.parametrize("shape", [(), (0,), (3, 0, 2), (5, 7), (700_001,), (2, 300_001)])
def test_a_tensor_comes_back_as_it_went(client, shape):
    x = np.asarray(noise(*shape))
    tensor = client.upload(x)
    assert (tensor.shape, tensor.dtype, tensor.device) == (shape, "f32", "cpu")
    assert_array_equal(tensor.download(), x, strict=True)
    assert_array_equal(np.asarray(tensor, float), x.astype(float), strict=True)
    assert_array_equal(client.download(client.upload(x.T)), x.T, strict=True)


def test_rounding_is_to_nearest_even(client):
    low = np.array([0, 1, 0x7FFF, 0x8000, 0x8001, 0xFFFF], np.uint32)
    x = (np.arange(1 << 16, dtype=np.uint32)[:, None] << 16 | low).view(np.float32)
    with np.errstate(all="ignore"):
        expected = x.astype(ml_dtypes.bfloat16).astype(np.float32)
    assert_array_equal(client.upload(x, dtype="bf16").download(), expected, strict=True)
    # By way of f32, the first would round down.
    halves = client.upload([1 + 2**-11 + 2**-40, 1 + 2**-11, 1e6], dtype="f16").download()
    assert halves.tolist() == [1 + 2**-10, 1, np.inf]


def test_a_handle_is_any_operand(client):
    arrays = integers(4, 6), integers(6, 5), integers(5)
    handles = [client.upload(x) for x in arrays]
    for mask in range(8):
        a, b, c = (handles[i] if mask >> i & 1 else arrays[i] for i in range(3))
        assert_array_equal(client.matmul(a, b, bias=c), arrays[0] @ arrays[1] + arrays[2])
    kept = client.matmul(handles[0], handles[1], keep=True)
    assert isinstance(kept, hone.Tensor) and kept.shape == (4, 5)
    y = client.softmax(kept.reshape(-1, 10))
    assert_close(y, softmax((arrays[0] @ arrays[1]).reshape(2, 10)))
    with pytest.raises(hone.InvalidArgumentError, match=r"\(4, 5\) to \(-1, 3\)"):
        kept.reshape((-1, 3))
    with pytest.raises(hone.InvalidArgumentError, match="as f32, so it cannot be used as f16"):
        client.softmax(kept, dtype="f16")


def test_quantized_handles(client):
    x = np.arange(12, dtype=np.uint8).reshape(3, 4)
    kept = client.softmax(client.upload(x), scale=0.5, keep=True)
    assert kept.dtype == "qasymm8"
    assert_array_equal(kept.download(), client.softmax(x, scale=0.5), strict=True)


def test_release(client):
    with client.upload(noise(100)) as tensor:
        assert resident_bytes(client) >= 400
    assert resident_bytes(client) == 0
    tensor.release()
    for use in (client.softmax, np.asarray):
        with pytest.raises(hone.NotFoundError, match=tensor.handle):
            use(tensor)
    tensors = client.upload(noise(3)), client.upload(noise(4))
    client.release(*tensors)
    assert resident_bytes(client) == 0


def test_an_idle_client_frees_what_it_drops(client):
    for _ in range(2):
        view = client.upload(noise(100)).reshape(10, 10)
        assert_close(client.softmax(view), softmax(noise(100).reshape(10, 10)))
        cycle = [view]
        cycle.append(cycle)
        del view, cycle
        gc.collect()
        wait_until(lambda: resident_bytes(client) == 0)


def test_the_next_call_carries_a_release(start, monkeypatch):
    monkeypatch.setattr(_session, "_LINGER_SECONDS", 3600)
    with hone.connect(start("--max-resident-bytes", "2500KiB").address) as client:
        for _ in range(4):
            x = client.upload(noise(256, 1024))
        for _ in range(4):
            x = client.softmax(x, keep=True, tune="never")
        assert x.shape == (256, 1024)
        with pytest.raises(hone.ResourceExhaustedError):
            client.upload(noise(4096, 1024))


def test_large_arrays_work_without_room_in_the_quota(start):
    x = noise(1500, 1000)
    for quota in ("1MiB", "8MiB"):
        with hone.connect(start("--read-only", "--max-resident-bytes", quota).address) as client:
            assert_close(client.softmax(x), softmax(x))
            assert resident_bytes(client) == 0


def test_calls_that_differ_in_one_thing_are_not_confused(client):
    x = noise(4, 6)
    tensor, half = client.upload(x), client.upload(x, dtype="f16")
    for _ in range(2):
        assert_close(client.softmax(tensor), softmax(x))
        assert_close(client.softmax(tensor, axis=0), softmax(x, axis=0))
        assert_close(client.softmax(tensor, beta=np.array(2.0)), softmax(x, beta=2))
        assert_close(client.softmax(tensor.reshape(6, 4)), softmax(x.reshape(6, 4)))
        assert_close(client.softmax(half), softmax(x.astype("f2")), rounding=2**-11)
        with pytest.raises(hone.NotFoundError):
            client.softmax(tensor, device="opencl:9")


def test_a_client_that_ends_frees_everything(client, daemon):
    other = hone.connect(daemon.address)
    tensor = other.upload(noise(100))
    del other
    assert_close(client.softmax(tensor), softmax(noise(100)))
    del tensor
    wait_until(lambda: not any(t.name == "hone session" for t in threading.enumerate()))

    with hone.connect(daemon.address) as other:
        tensor = other.upload(noise(100))
    wait_until(lambda: resident_bytes(client) == 0)
    tensor.release()
    for use in (tensor.download, other.devices, lambda: other.upload(noise(1))):
        with pytest.raises(hone.Error, match="closed"):
            use()


def test_a_session_does_not_keep_the_interpreter(client, daemon):
    program = f"""import hone
client = hone.connect({daemon.address!r})
kept, shared = client.upload([1.0]), client.shared_array(4)
client.upload([2.0])"""
    ended = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=60)
    assert (ended.returncode, ended.stderr) == (0, b"")
    wait_until(lambda: resident_bytes(client) == 0)


def test_a_restarted_daemon_gets_a_new_session(start):
    daemon = start("--read-only")
    with hone.connect(daemon.address) as client:
        old, shared = client.upload(noise(5)), client.shared_array(5)
        daemon.kill()
        with pytest.raises(hone.UnavailableError, match=daemon.address):
            client.upload(noise(5))
        daemon.start()
        assert_array_equal(client.upload(noise(5)).download(), noise(5))
        with pytest.raises(hone.NotFoundError):
            old.download()
        old.release()
        shared[:] = noise(5)
        assert_close(client.softmax(shared), softmax(noise(5)))


def test_threads_share_a_session_while_the_collector_runs(client):
    def work(size):
        cycle = [client.upload(integers(size, 8))]
        cycle.append(cycle)
        y = client.matmul(cycle[0], cycle[0], transpose_b=True, keep=True)
        assert_array_equal(y.download(), integers(size, 8) @ integers(size, 8).T)

    thresholds = gc.get_threshold()
    gc.set_threshold(5, 2)
    try:
        with ThreadPoolExecutor(6) as pool:
            list(pool.map(work, range(1, 100)))
    finally:
        gc.set_threshold(*thresholds)
    gc.collect()
    wait_until(lambda: resident_bytes(client) == 0)


def test_a_chain_runs_again_on_new_data(client):
    q, k, v = noise(2, 5, 8), noise(2, 7, 8), client.upload(np.abs(noise(14, 3)))
    chain = client.chain()
    weights = chain.softmax(chain.matmul(q, k, transpose_b=True), beta=0.25)
    assert chain.matmul(weights.reshape(5, -1), v).shape == (5, 3)
    for _ in range(2):
        expected = softmax(q @ k.swapaxes(1, 2), beta=0.25).reshape(5, 14) @ np.asarray(v)
        assert_close(chain.run(), expected)
        assert_close(chain.run(keep=True).download(), expected)
        q *= -1
    reply = client.last_reply
    assert len(reply.steps) == 3 and reply.config == reply.steps[2].config
    assert reply.kernel_us == pytest.approx(sum(step.kernel_us for step in reply.steps))


def test_a_step_belongs_to_its_chain(client):
    chain, other = client.chain(), client.chain()
    step = chain.softmax(noise(3, 4))
    with pytest.raises(hone.InvalidArgumentError, match="another chain"):
        other.softmax(step)
    with pytest.raises(hone.InvalidArgumentError, match="no steps"):
        other.run()
    with pytest.raises(hone.InvalidArgumentError, match="step"):
        client.softmax(step)
    chain.matmul(step, step).reshape(4, 3)
    chain.matmul(step, step, transpose_b=True, activation="mish")
    with pytest.raises(hone.InvalidArgumentError, match="step 1.*inner sizes"):
        chain.run()


def test_a_shared_array_keeps_numpys_meaning_of_a_type(client):
    assert [client.shared_array(4, word).itemsize for word in ("i8", "u8", "f16")] == [8, 8, 2]


def test_a_call_with_data_takes_no_shape(client):
    with pytest.raises(TypeError, match="shapes"):
        client.matmul(noise(2, 3), noise(3, 4), bias_shape=4)


def peak_bytes(call) -> int:
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_shared_arrays_never_travel(client):
    x, y = client.shared_array((3, 200, 500)), client.shared_array((2, 200, 500), np.float32)
    assert type(x) is np.ndarray and not x.any()
    x[:] = noise(3, 200, 500)
    client.softmax([1.0])  # a first call also fetches the declarations of the operators
    assert peak_bytes(lambda: client.softmax(x[2], out=y[1])) < 50_000
    assert_close(y[1], softmax(x[2]))
    assert not y[0].any()
    view = y[1]
    x = y = None
    wait_until(lambda: resident_bytes(client) < 1_000_000)
    assert peak_bytes(lambda: client.softmax(view, keep=True)) < 50_000
    view = None
    wait_until(lambda: resident_bytes(client) == 0)


def test_a_shared_array_works_where_the_daemon_cannot_use_it_in_place(client):
    x, y = client.shared_array((6, 6)), client.shared_array((6, 6))
    x[:] = noise(6, 6)
    assert_close(client.softmax(x.T, out=y.T), softmax(x.T))
    assert_array_equal(client.softmax(x, dtype="bf16", out=y), client.softmax(x + 0, dtype="bf16"))
    assert_close(client.softmax(x, out=x), softmax(noise(6, 6)))
    assert client.softmax(client.shared_array((0, 3), "f16")).shape == (0, 3)


def test_shared_memory_needs_a_unix_socket(start):
    with hone.connect(start(listen="127.0.0.1:0").address) as client:
        with pytest.raises(hone.Error, match="Unix socket"):
            client.shared_array(4)


def test_large_arrays_stream_with_no_whole_copy(client):
    x = np.broadcast_to(np.arange(4096.0) / 1000, (3000, 4096))
    y = np.empty(x.shape, np.float32)
    assert peak_bytes(lambda: client.softmax(x, out=y)) < y.nbytes / 4
    assert_close(y[::499], softmax(x[::499]))
    assert resident_bytes(client) == 0


@pytest.mark.full
def test_tensors_past_the_limit_of_a_message(client):
    column, row = integers(24_000, 1), integers(1, 24_000)
    y = client.matmul(column, row)
    assert y.nbytes > 2**31
    assert_array_equal(client.matmul(y, row[0]), column[:, 0] * (row @ row[0]))


def test_tensors_stay_on_an_opencl_device(start):
    with hone.connect(start("--read-only", opencl=True).address) as client:
        x = client.upload(noise(4, 9), device="opencl:0")
        y = client.softmax(x, keep=True)
        assert y.device == client.explain("softmax", x).device == "opencl:0"
        assert_close(y.download(), softmax(noise(4, 9)))


def test_a_refused_release_does_not_run_a_call_twice(client, monkeypatch):
    x = noise(1100, 1000)
    expected = softmax(x)
    ask = client._connection.ask

    def refuse_releases(name, **fields):
        if name == "Release":
            raise hone.ResourceExhaustedError("too many requests")
        return ask(name, **fields)

    with monkeypatch.context() as patch:
        patch.setattr(client._connection, "ask", refuse_releases)
        assert_close(client.softmax(x, out=x), expected)


def test_numpy_warns_before_it_downloads_a_tensor(client):
    x = integers(3, 3)
    with pytest.warns(RuntimeWarning, match="matmul downloads"):
        assert_array_equal(x @ client.upload(x), x @ x)


def test_a_handle_that_is_released_twice_leaves_no_error_in_the_log(start):
    daemon = start()
    with hone.connect(daemon.address) as client:
        tensor = client.upload(noise(3))
        garbage = tensor._lease.session.garbage
        handle = tensor._lease.id
        tensor.release()
        garbage.add(handle)
        garbage.release()
        assert not garbage.ids
    assert "NOT_FOUND" not in daemon.log.read_text()
