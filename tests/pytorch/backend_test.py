"""torch.compile with the backend "hone"."""

import copy
import math

import pytest
import torch
import torch.nn.functional as F
from checks import assert_as_exact, problems, reasons, runners
from torch import nn

import hone
from hone.torch import _backend

pytestmark = pytest.mark.usefixtures("hone_wins")


class Layer(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.w, self.bias = nn.Parameter(torch.randn(32, 32) / 5), nn.Parameter(torch.randn(32))
        self.function = function

    def forward(self, x):
        return self.function(x, self.w, self.bias)


def check(model, x, **options):
    with torch.no_grad():
        y = torch.compile(model, backend="hone", fullgraph=True, **options)(x.clone())
        assert_as_exact(y, model(x.clone()), copy.deepcopy(model).double()(x.double()))


@pytest.fixture
def no_inductor(monkeypatch):
    """The rewritten graph runs as it is, which is much quicker to set up."""
    monkeypatch.setattr(_backend, "compile_fx", lambda module, *_, **__: module.forward)


def gpt2(x, w, bias):
    y = torch.addmm(bias, x.view(-1, x.size(-1)), w).view(*x.shape)
    y = 0.5 * y * (1.0 + torch.tanh(math.sqrt(2.0 / math.pi) * (y + 0.044715 * torch.pow(y, 3.0))))
    return x + F.dropout(y, 0.1, False)


def in_place(x, w, bias):
    y = F.relu(F.linear(x, w), inplace=True)
    y += x
    return y


def changes_the_residual(x, w, bias):
    y = F.linear(x, w)
    x[0] = 7
    return y + x


def adds_into_the_residual(x, w, bias):
    view = x[0]
    x += F.linear(x, w)
    return view * 2


def reads_the_product_twice(x, w, bias):
    y = F.linear(x, w)
    return y.relu() - y.sum()


def writes_over_the_product(x, w, bias):
    y = F.linear(x, w)
    y.sigmoid_()
    return y.square()


RESIDUAL = "--residual-shape"
FUSIONS = [
    (gpt2, ["gelu_tanh", "--bias-shape", RESIDUAL], []),
    (in_place, ["relu", RESIDUAL], []),
    (lambda x, w, b: F.gelu(x @ w.T + b), ["gelu", "--bias-shape", "--constant-b"], []),
    (lambda x, w, b: F.linear(x, weight=w, bias=b).tanh(), ["tanh"], []),
    (lambda x, w, b: (y := x @ w) * torch.sigmoid(1.702 * y), ["swish:1.702"], []),
    (lambda x, w, b: x[0].addmm(x[1], w, alpha=2, beta=0.5), ["--alpha 2", "--beta 0.5"], []),
    (lambda x, w, b: x.mT.bmm(x), ["--transpose-a"], []),
    (lambda x, w, b: torch.mm(x[0], w).clamp(0, 5.9), [], ["--activation"]),
    (lambda x, w, b: F.silu(F.linear(x, w)) * x, [], ["--activation"]),
    (lambda x, w, b: torch.add(F.linear(x, w), x, alpha=2), [], [RESIDUAL]),
    (lambda x, w, b: F.linear(x, w).relu() + b, ["relu"], [RESIDUAL, "--bias-shape"]),
    (lambda x, w, b: b[:2].view(2, 1, 1) + x @ torch.t(input=w), ["--bias-shape 2x1x1"], []),
    (changes_the_residual, [], [RESIDUAL]),
    (adds_into_the_residual, [], [RESIDUAL]),
    (reads_the_product_twice, [], ["--activation"]),
    (writes_over_the_product, [], []),
    (lambda x, w, b: F.log_softmax(x, dim=1), ["softmax", "--log", "--axis 1"], []),
]


@pytest.mark.parametrize("function, present, absent", FUSIONS)
def test_what_is_fused(no_inductor, function, present, absent):
    check(Layer(function), torch.randn(2, 10, 32))
    (problem,) = problems()
    assert [word for word in present + absent if word in problem] == present


@pytest.mark.parametrize(
    "function, reason",
    [
        (lambda x, w, b: (x @ x.mT).tanh().softmax(-1) @ x, "attention"),
        (lambda x, w, b: (x * 2).softmax(-1), "fuse it with its neighbours"),
        (lambda x, w, b: b[:, None] @ b[None], "fuse it with its neighbours"),
        (lambda x, w, b: F.linear(x[:, ::2], w), "not contiguous"),
    ],
)
def test_what_is_left(no_inductor, function, reason):
    check(Layer(function), torch.randn(2, 10, 32))
    assert set(runners()) == {"pytorch"}
    assert reason in reasons()


def softmax_into(x, w, bias):
    out = torch.empty_like(x)
    torch.softmax(x, 1, out=out)
    return out


def turns_in_place(x, w, bias):
    w = w.clone()
    view = w.t()
    w.t_()
    return x @ view


@pytest.mark.parametrize("function", [softmax_into, turns_in_place])
def test_what_is_passed_over(no_inductor, function):
    check(Layer(function), torch.randn(2, 10, 32))
    assert not problems()


@torch.no_grad()
def test_a_graph_that_changes_its_own_weight():
    def step(x):
        y = layer(x)
        layer.weight[5, 300] += 7
        return y

    layer, x = nn.Linear(512, 768), torch.randn(200, 512)
    changing, reading = (torch.compile(f, backend="hone") for f in (step, layer))
    for _ in range(3):
        changing(x)
        for _ in range(2):
            torch.testing.assert_close(reading(x), layer(x))


def test_a_model_that_was_made_in_inference_mode(no_inductor):
    with torch.inference_mode():
        torch.compile(nn.Linear(8, 8), backend="hone")(torch.randn(4, 8))
    assert len(problems()) == len(hone.torch.report()) == 1


@torch.no_grad()
def test_no_effort_holds_for_later_shapes(no_inductor):
    hone.local(threads=torch.get_num_threads()).tune(
        "softmax", shape=(5, 9), trials=1, device="cpu"
    )
    options = {"effort": "none"}
    compiled = torch.compile(nn.Softmax(1), backend="hone", dynamic=True, options=options)
    for rows in (5, 6):
        compiled(torch.randn(rows, 9))
    assert (runners(), reasons()) == (["hone", "pytorch"], " it is not tuned")


def block(device, dtype=torch.float32):
    layers = nn.Linear(64, 128), nn.GELU(), nn.Linear(128, 64), nn.LayerNorm(64), nn.Linear(64, 10)
    return nn.Sequential(*layers, nn.Softmax(-1)).to(device, dtype).eval()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_through_inductor(device, dtype):
    check(block(device, dtype), torch.randn(3, 20, 64, device=device, dtype=dtype))
    assert len(problems()) == 4
    assert runners() == ["hone"] * 4


def test_dynamic_shapes_need_one_graph(device):
    model = Layer(gpt2).to(device)
    compiled = torch.compile(model, backend="hone", dynamic=True)
    with torch.no_grad(), torch._dynamo.config.patch(error_on_recompile=True):
        for rows in (5, 7, 90):
            x = torch.randn(2, rows, 32, device=device)
            torch.testing.assert_close(compiled(x), model(x))
    assert len(problems()) == 3


def test_cuda_graphs_and_new_weights(device):
    model = block(device)
    compiled = torch.compile(model, backend="hone", mode="reduce-overhead")
    with torch.inference_mode():
        for _ in range(4):
            x = torch.randn(300, 64, device=device)
            torch.testing.assert_close(compiled(x), model(x))
            model.load_state_dict(block(device).state_dict())
    assert runners() == ["hone"] * 4


def test_pytorch_keeps_what_it_wins(hone_loses):
    check(block("cpu"), torch.randn(20, 64))
    assert [(row.runner, row.calls) for row in hone.torch.report()] == [("pytorch", 1)] * 4


def test_training_gives_pytorchs_gradients():
    def loss(x):
        return hone.torch.linear(model(x), model[4].weight.T, activation="relu").sum()

    model, x = block("cpu"), torch.randn(20, 64)
    gradients = [
        torch.autograd.grad(function(x), list(model.parameters()))
        for function in (loss, torch.compile(loss, backend="hone", fullgraph=True))
    ]
    torch.testing.assert_close(*gradients)
    assert "gradients" in reasons()
    assert not problems()


def test_autocast_is_left_alone():
    model, x = block("cpu")[:3], torch.randn(20, 64)
    with torch.no_grad(), torch.autocast("cpu"):
        y = torch.compile(model, backend="hone")(x)
        torch.testing.assert_close(y, model(x), rtol=0.02, atol=0.01)
    assert "autocast" in reasons()


def test_the_functions_work_under_any_backend(device):
    def function(x, w):
        return hone.torch.softmax(hone.torch.linear(x * 2, w, activation="relu") + 1, 0)

    x, w = torch.randn(20, 32, device=device), torch.randn(16, 32, device=device)
    y = torch.compile(function, fullgraph=True)(x, w)
    torch.testing.assert_close(y, (F.linear(x * 2, w).relu() + 1).softmax(0))
    assert len(problems()) == 2


def test_an_unknown_effort_is_named():
    with pytest.raises(Exception, match="effort is 'quick': choose one of none, rapid"):
        torch.compile(block("cpu"), backend="hone", options={"effort": "quick"})(torch.randn(2, 64))
