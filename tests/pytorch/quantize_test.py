import copy
import gc
import io
import weakref

import numpy as np
import pytest
import torch
from checks import error, problems, reasons, runners
from torch import nn

import hone
from hone.torch import QuantizedLinear, _choice, quantize


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.up, self.down = nn.Linear(64, 208), nn.Linear(208, 64, bias=False)
        self.head = nn.Linear(64, 21)

    def forward(self, x):
        return self.head(x + self.down(nn.functional.gelu(self.up(x))))


def weight_bytes(model):
    return sum(x.untyped_storage().nbytes() for x in (*model.parameters(), *model.buffers()))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize(("bits", "group"), [(4, 32), (4, 48), (8, 128), (8, None)])
@torch.no_grad()
def test_a_layer_multiplies_by_its_nearest_codes(device, dtype, bits, group):
    layer = nn.Linear(203, 37, device=device, dtype=dtype)
    before = layer.weight.clone()
    assert quantize(layer, bits, group, quantize_a=False) is layer
    step = 2 * before.abs().max() / (2**bits - 1)
    assert (layer.weight - before).abs().max() <= step * (0.51 if dtype is torch.float32 else 1.5)
    for shape in ((203,), (3, 203), (2, 20, 203)):
        x = torch.randn(shape, device=device, dtype=dtype)
        y = layer(input=x)
        assert y.dtype == dtype and y.is_contiguous()
        assert error(y, copy.deepcopy(layer).double()(x.double())) < 8 * torch.finfo(dtype).eps
    assert runners().count("hone") == 3


@torch.no_grad()
def test_the_float_weights_are_freed():
    model = nn.Sequential(nn.Linear(576, 1000, bias=False))
    weight = weakref.ref(model[0].weight)
    quantize(model)(torch.randn(1, 576))
    gc.collect()
    assert weight() is None
    assert weight_bytes(model) <= 1.1 * 1000 * (576 / 2 + 18 * 4 + 18 / 2)


@pytest.mark.parametrize("backend", ["hone", "inductor"])
@torch.no_grad()
def test_it_compiles_whole(device, backend, hone_wins):
    model = quantize(Block().to(device))
    compiled = torch.compile(model, backend=backend, fullgraph=True)
    for rows in (1, 5, 40):
        x = torch.randn(rows, 64, device=device)
        assert error(compiled(x), copy.deepcopy(model).double()(x.double())) < 0.01
    assert all("--b-bits 4" in problem for problem in problems())
    is_fused = ["gelu" in " ".join(problems()), "residual" in " ".join(problems())]
    assert is_fused == [backend == "hone"] * 2


@torch.no_grad()
def test_a_state_dict_saves_and_loads():
    model, x, file = quantize(Block()), torch.randn(3, 64), io.BytesIO()
    torch.save(model.state_dict(), file)
    state = torch.load(io.BytesIO(file.getvalue()))
    other = quantize(Block())
    other(x)
    other.load_state_dict(state)
    with torch.device("meta"):
        hollow = quantize(Block())
    hollow.load_state_dict(state, assign=True)
    assert torch.equal(other(x), model(x)) and torch.equal(hollow(x), model(x))


def test_a_state_dict_of_other_groups_is_refused():
    state = quantize(nn.Linear(100, 16), group=64).state_dict()
    with pytest.raises(hone.InvalidArgumentError, match="group=96"):
        quantize(nn.Linear(100, 16), group=96).load_state_dict(state)


@pytest.mark.parametrize("zeros", [torch.tensor([264, 1]), torch.tensor([-1, 1], dtype=torch.int8)])
def test_a_tensor_of_zeros_beyond_a_byte_is_refused(zeros):
    a, codes = torch.ones(1, 16), torch.ones(16, 2, dtype=torch.uint8)
    with hone.local() as engine, pytest.raises(hone.InvalidArgumentError, match="beyond uint8"):
        engine.matmul(a, codes, b_scales=1.0, b_zeros=zeros)


def test_gradients_pass_through_it():
    layer, x = quantize(nn.Linear(64, 16)), torch.randn(2, 64, requires_grad=True)
    layer(x).sum().backward()
    assert torch.allclose(x.grad, layer.weight.sum(0).expand(2, 64), atol=1e-6)
    assert "gradients" in reasons()


@torch.no_grad()
def test_hone_runs_it_however_many_shapes_have_come(monkeypatch):
    monkeypatch.setattr(_choice, "_free_at", 1e18)
    quantize(nn.Linear(64, 16))(torch.randn(64, 7).T)
    assert runners() == ["hone"]


@torch.no_grad()
def test_layers_that_others_look_into_go_on_working():
    model = nn.TransformerEncoderLayer(32, 4, 64, batch_first=True).eval()
    x = torch.randn(2, 5, 32)
    exact = model(x).double()
    quantize(model, bits=8)
    assert isinstance(model.linear1, QuantizedLinear)
    assert error(model(x), exact) < 0.01
    assert runners() == ["hone"] * 2


def test_a_weight_is_decoded_only_for_its_values(monkeypatch):
    layer = quantize(nn.Linear(64, 21))
    assert type(layer.weight.clone()) is torch.Tensor and layer.weight.numpy().shape == (21, 64)
    monkeypatch.setattr(QuantizedLinear, "_decoded", None)
    weight = layer.weight
    assert (weight.dtype, weight.shape, weight.size(1)) == (torch.float32, (21, 64), 64)
    with pytest.raises(RuntimeError, match="cannot be changed"):
        weight.zero_()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@torch.no_grad()
def test_tiny_weights_keep_their_precision(dtype):
    layer = nn.Linear(64, 16, dtype=dtype)
    before = layer.weight.mul_(1e-12).double()
    assert error(quantize(layer, np.int64(8), np.int64(32)).weight, before) < 0.01


@pytest.mark.parametrize(
    ("options", "value", "cause"),
    [
        ({"bits": 3}, 0, "bits"),
        ({"bits": 4.0}, 0, "bits"),
        ({"group": 24}, 0, "group"),
        ({}, torch.nan, "head.weight"),
    ],
)
def test_a_refusal_changes_nothing(options, value, cause):
    model = Block()
    model.head.weight.data[3, 3] = value
    with pytest.raises(hone.InvalidArgumentError, match=cause):
        quantize(model, **options)
    assert type(model.up) is nn.Linear
