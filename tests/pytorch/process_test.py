"""What one process leaves in the cache for the next, and PyTorch's tensors in the other clients."""

import json
import multiprocessing
import subprocess
import sys
import tempfile
import threading
from unittest.mock import Mock

import numpy as np
import pytest
import torch

import hone
from hone.torch import _choice, _decision

PROGRAM = """
import json, sys, torch
torch.set_grad_enabled(False)
model, x = torch.nn.Linear(64, 48).to(sys.argv[1]), torch.randn(32, 64, device=sys.argv[1])
compiled = torch.compile(model, backend="hone", options={"effort": sys.argv[2]})
torch.testing.assert_close(compiled(x), model(x))
import hone
print(json.dumps([vars(row) for row in hone.torch.report()]))
"""


def run(*command):
    ended = subprocess.run(command, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    return json.loads(ended.stdout), ended.stderr


def test_a_second_process_tunes_and_times_nothing(device, tmp_path):
    (missed,), _ = run(sys.executable, "-c", PROGRAM, device, "none")
    assert (missed["runner"], missed["reason"]) == ("pytorch", "it is not tuned")
    misses, _ = run("hone", "cache", "misses", "--json")
    assert [miss["problem"] for miss in misses["misses"]] == [missed["problem"]]

    first, shown = run(sys.executable, "-c", PROGRAM, device, "rapid")
    assert f"hone: tuning {missed['problem']}" in shown
    assert first[0]["hone_us"] > 0 < first[0]["pytorch_us"]
    second, shown = run(sys.executable, "-c", PROGRAM, device, "rapid")
    assert "hone:" not in shown
    assert second[0] == pytest.approx(first[0])
    with hone.local() as engine, hone.local(tmp_path / "other.db") as other:
        assert other.cache.import_(engine.cache.export()).new_verdicts == 1


def test_tuning_eager_calls_leaves_the_random_numbers_alone(capsys):
    x = torch.randn(8, 100)
    state = torch.get_rng_state()
    with hone.torch.tuning():
        torch.testing.assert_close(hone.torch.softmax(x), x.softmax(-1))
    assert torch.equal(torch.get_rng_state(), state)
    assert "hone: tuning softmax --shape 8x100" in capsys.readouterr().err
    assert "softmax --shape 8x100" in str(hone.torch.report()).splitlines()[1]


def test_a_disturbed_race_is_not_kept(monkeypatch):
    x = torch.randn(8, 100)
    turns = [(5, False, True, 5), (6, True, False, 5), (7, True, True, 7), (9, True, True, 7)]
    for times, is_quiet, as_a_new_process, wanted in turns:
        if as_a_new_process:
            _decision._raced.clear()
        monkeypatch.setattr(_decision, "race", Mock(return_value=((times, 1), is_quiet)))
        _choice.known.clear()
        hone.torch.softmax(x)
        assert hone.torch.report()[0].hone_us == wanted


def test_a_child_that_is_forked_during_a_decision_leaves_new_shapes_to_pytorch():
    def in_child():
        with pytest.warns(RuntimeWarning, match="forked"):
            assert hone.torch.softmax(torch.zeros(4)).tolist() == [0.25] * 4

    hone.torch.softmax(torch.zeros(3))
    child = multiprocessing.get_context("fork").Process(target=in_child, daemon=True)
    other = threading.Thread(target=child.start)
    with _choice.deciding:
        other.start()
        other.join()
    child.join(60)
    assert child.exitcode == 0


def operands(device, dtype):
    a, b = (torch.randint(-2, 3, shape).to(device, dtype) for shape in [(5, 8), (6, 8)])
    return a, torch.nn.Parameter(b)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_local_engine_takes_and_gives_tensors(device, dtype):
    a, b = operands(device, dtype)
    with hone.local() as engine:
        y = engine.matmul(a, b, transpose_b=True)
        assert y.dtype == dtype
        assert torch.equal(y, a @ b.T)
        assert engine.matmul(a, b.T, residual=y.clone(), out=y) is y
        assert torch.equal(y, 2 * a @ b.T)
        assert torch.equal(engine.matmul(a[1:, 1:], b[0, 1:]), a[1:, 1:] @ b[0, 1:])
        assert engine.explain("softmax", a).device == str(a.device)
        assert y._version > 0
        p = a.softmax(-1)
        engine.softmax(a, out=a)
        torch.testing.assert_close(a, p)
        torch.testing.assert_close(engine.softmax(torch._neg_view(a)), (-a).softmax(-1))


def test_a_local_engine_takes_cupys_arrays():
    cupy = pytest.importorskip("cupy")
    with hone.local() as engine, cupy.cuda.Stream(non_blocking=True):
        a = cupy.arange(3 * 8192, dtype="f4").reshape(3, -1) % 3
        assert (engine.matmul(a, a, transpose_b=True) == a @ a.T).all()


@pytest.mark.parametrize("dtype, name", [(torch.float32, "f32"), (torch.bfloat16, "bf16")])
def test_the_daemons_client_takes_tensors(device, dtype, name):
    a, b = operands(device, dtype)
    with tempfile.TemporaryDirectory() as folder:
        address = f"unix:{folder}/socket"
        with subprocess.Popen(["honed", "--listen", address], stderr=subprocess.PIPE) as daemon:
            try:
                next(line for line in daemon.stderr if b"listening on" in line)
                with hone.connect(address) as client:
                    resident = client.upload(b, device="cpu")
                    assert resident.dtype == name
                    for weight in (b, resident):
                        y = client.matmul(a, weight, transpose_b=True, device="cpu", tune="never")
                        np.testing.assert_array_equal(y, (a @ b.T).float().numpy(force=True))
            finally:
                daemon.terminate()
