import pytest
import torch

from hone.torch import _choice, _decision, _report


@pytest.fixture(autouse=True)
def fresh(tmp_path, monkeypatch):
    """As in a new process with an empty cache."""
    monkeypatch.setenv("HONE_CACHE", str(tmp_path / "cache.db"))
    monkeypatch.setenv("HONE_IGNORE_NOISE", "1")
    monkeypatch.setattr(_choice, "_free_at", -1e9)
    monkeypatch.setattr(_choice, "_GRACE_SECONDS", 1e6)
    torch.manual_seed(1)
    torch.compiler.reset()
    yield
    for state in (_choice.known, _decision._engines, _report._rows):
        state.clear()


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("there is no CUDA device")
    return request.param


@pytest.fixture
def hone_wins(monkeypatch):
    """No test may depend on which kernel is faster, and only the tests of tuning wait for that."""
    monkeypatch.setattr(_decision, "race", lambda *_: ((1.0, 1000.0), True))
    monkeypatch.setattr(_decision, "_tune", lambda *_: False)


@pytest.fixture
def hone_loses(hone_wins, monkeypatch):
    monkeypatch.setattr(_decision, "race", lambda *_: ((1000.0, 1.0), True))
