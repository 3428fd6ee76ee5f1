"""hone.torch's functions and operators, with no compiler."""

import gc
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import torch.nn.functional as F
from checks import assert_as_exact, problems, reasons, runners

import hone
from hone.torch import _choice, _kernel

pytestmark = pytest.mark.usefixtures("hone_wins")
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")


def integers(*shape, **options):
    """Small enough that their products are exact."""
    return torch.randint(-2, 3, shape).to(**{"dtype": torch.float32, **options})


def weight(*shape, **options):
    return torch.nn.Parameter(integers(*shape, **options), requires_grad=False)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize(
    "activation, function",
    [(None, lambda y: y), ("gelu", F.gelu), ("gelu_tanh", lambda y: F.gelu(y, approximate="tanh"))],
)
def test_linear(device, dtype, activation, function):
    shapes = (3, 50, 200), (72, 200), (72,), (3, 50, 72)
    tensors = [torch.randn(shape, dtype=dtype, device=device) / 4 for shape in shapes]

    def layer(x, w, bias, residual):
        return function(F.linear(x, w, bias)) + residual

    y = hone.torch.linear(*tensors[:3], activation=activation, residual=tensors[3])
    assert_as_exact(y, layer(*tensors), layer(*(x.double() for x in tensors)))
    assert runners() == ["hone"]


def test_every_activation_means_the_same_to_both():
    x, w = torch.randn(20, 30), torch.randn(40, 30)
    names = "abs square linear:2,3 relu relu6 bounded_relu:2 lu_bounded_relu:2,-1 leaky_relu:0.1"
    names += " softplus elu:2 sigmoid tanh tanh:2,0.5 hardswish GELU silu swish:2 identity sqrt"
    for name in names.split():
        theirs = hone.torch.linear(x.double(), w.double(), activation=name).float()
        y = hone.torch.linear(x, w, activation=name)
        torch.testing.assert_close(y, theirs, rtol=1e-3, atol=1e-4, equal_nan=True)
    assert runners().count("hone") == len(names.split())
    faults = {
        "mish": "choose from",
        F.gelu: "choose from",
        "elu": "elu:a$",
        "relu:3": "written relu$",
    }
    for activation, message in faults.items():
        with pytest.raises(ValueError, match=message):
            hone.torch.linear(x, w, activation=activation)


@pytest.mark.parametrize(
    "a, b", [((5, 7), (7,)), ((7,), (7, 9)), ((2, 1, 5, 7), (3, 7, 9)), ((7,), (7,))]
)
def test_matmul_broadcasts(device, a, b):
    a, b = integers(*a, device=device), integers(*b, device=device)
    assert torch.equal(hone.torch.matmul(a, b), a @ b)
    assert runners() == ["hone"]


def test_transposed_views_need_no_copy(device):
    a, b = integers(2, 7, 5, device=device).mT, integers(2, 9, 7, device=device).mT
    assert torch.equal(hone.torch.matmul(a, b), a @ b)
    assert "--transpose-a --transpose-b" in problems()[0]


@pytest.mark.parametrize("dim", [0, 1, -1])
def test_softmax(device, dim):
    x = torch.randn(6, 20, 300, device=device) * 3
    assert_as_exact(hone.torch.softmax(x, dim), x.softmax(dim), x.double().softmax(dim))
    assert_as_exact(hone.torch.log_softmax(x, dim), x.log_softmax(dim), x.double().log_softmax(dim))
    x[0] = x[:, 1] = -torch.inf
    torch.testing.assert_close(hone.torch.softmax(x, dim), x.softmax(dim), equal_nan=True)
    assert runners() == ["hone", "hone"]


class Subclass(torch.Tensor):
    pass


@pytest.mark.parametrize(
    "change, reason",
    [
        (lambda x: x.double(), "no kernel for torch.float64"),
        (lambda x: x[:, ::2], "not contiguous"),
        (lambda x: x[:1].expand(8, 8), "not contiguous"),
        (lambda x: x[:0], "empty"),
        (lambda x: x.requires_grad_(), "gradients"),
        (lambda x: x.as_subclass(Subclass), "Subclass"),
        (torch._neg_view, "negated"),
    ],
)
def test_pytorch_runs_what_hone_does_not(device, change, reason):
    x = change(integers(8, 8, device=device))
    y, theirs = hone.torch.linear(x, x), F.linear(x, x)
    assert torch.equal(y, theirs)
    assert (type(y), y.requires_grad) == (type(theirs), theirs.requires_grad)
    assert runners() == ["pytorch"]
    assert reason in reasons()


def test_transforms_see_pytorchs_operators():
    x, w = integers(4, 8), integers(6, 8)
    layer = hone.torch.linear
    layer(x, w)
    with torch.autocast("cpu"):
        assert layer(x, w).dtype == torch.bfloat16
    assert torch.equal(torch.vmap(layer, (0, None))(x, w), x @ w.T)
    assert torch.equal(torch.func.jvp(lambda x: layer(x, w), (x,), (x,))[1], x @ w.T)
    if trace := getattr(torch.jit, "trace", None):  # PyTorch 2.16 has none
        assert torch.equal(trace(lambda a, b: layer(a, b), (x, w))(2 * x, w), 2 * x @ w.T)
    assert torch.equal(hone.torch.matmul(x.to_sparse(), w.T), x @ w.T)
    assert layer(x.to("meta"), w.to("meta")).shape == (4, 6)


def test_a_wrong_call_raises_pytorchs_error():
    with pytest.raises(RuntimeError, match="shapes cannot be multiplied"):
        hone.torch.linear(integers(4, 8), integers(6, 9))
    with pytest.raises(IndexError, match="Dimension out of range"):
        hone.torch.softmax(integers(4, 8), 2)


@pytest.mark.parametrize("requires_grad", [False, True])
def test_opcheck(device, requires_grad):
    x, w, bias, residual = (
        torch.randn(shape, device=device, requires_grad=requires_grad)
        for shape in [(4, 8), (6, 8), (6,), (4, 6)]
    )
    ops = hone.torch.OPS
    torch.library.opcheck(ops.linear, (x, w, bias, "gelu", residual))
    torch.library.opcheck(ops.matmul, (residual, w))
    torch.library.opcheck(ops.softmax, (x, 0))
    torch.library.opcheck(ops.log_softmax, (x,))
    if not requires_grad:
        torch.library.opcheck(ops._matmul, (x, w, bias, residual, "relu", True, 1.0, 1.0))
        torch.library.opcheck(ops._softmax, (x.T, 0, False))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_view_at_an_unaligned_offset(device, dtype):
    store, w = (integers(*shape, device=device, dtype=dtype) for shape in [(4200,), (64, 64)])
    for offset in (0, 1, 3, 8):
        x = store[offset : offset + 4096].view(64, 64)
        assert torch.equal(hone.torch.linear(x, w), F.linear(x, w))
        assert torch.equal(hone.torch.linear(w, x), F.linear(w, x))
        torch.testing.assert_close(hone.torch.softmax(x), x.softmax(-1))


@pytest.mark.parametrize("rows", [1, 12, 200])
def test_weights_mapped_from_a_file_lie_at_any_byte(rows):
    x, w = integers(rows, 300), integers(300, 300)
    mapped = torch.frombuffer(bytearray(b"odd" + w.numpy().tobytes()), dtype=w.dtype, offset=3)
    for b in (mapped.view(300, 300), torch.nn.Parameter(mapped.view(300, 300), False)):
        assert torch.equal(hone.torch.linear(x, b, b[0]), F.linear(x, w, w[0]))
        assert torch.equal(hone.torch.matmul(x, b), x @ w)
        torch.testing.assert_close(hone.torch.softmax(b[:rows]), w[:rows].softmax(-1))
    assert set(runners()) == {"hone"}


def test_two_threads_and_side_streams(device):
    w = weight(256, 4096, device=device)
    together = threading.Barrier(2)

    def work(rows):
        with torch.cuda.stream(torch.cuda.Stream() if device == "cuda" else None):
            xs = [integers(rows, 4096, device=device) for _ in range(30)]
            together.wait()
            ys = [hone.torch.linear(x + 1, w) for x in xs]
            return all(torch.equal(y, F.linear(x + 1, w)) for x, y in zip(xs, ys, strict=True))

    with ThreadPoolExecutor(2) as pool:
        assert all(pool.map(work, [2, 2, 40, 40]))
    assert runners() == ["hone", "hone"]


@needs_cuda
@pytest.mark.parametrize("rows", [1, 8, 200])
def test_a_cuda_graph_replays_on_new_values(rows):
    options = {"device": "cuda", "dtype": torch.float16}
    x, w = integers(rows, 4096, **options), weight(256, 4096, **options)
    hone.torch.softmax(hone.torch.linear(x, w))
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = hone.torch.linear(x, w)
        p = hone.torch.softmax(y)
        new = hone.torch.log_softmax(y)
    for _ in range(3):
        x.copy_(integers(*x.shape))
        w.copy_(integers(*w.shape))
        graph.replay()
        assert torch.equal(y, F.linear(x, w))
        torch.testing.assert_close(p, y.softmax(-1))
        torch.testing.assert_close(new, y.log_softmax(-1))
    assert runners() == ["hone", "hone", "pytorch"]


def test_a_weight_is_packed_once_and_again_when_it_changes():
    x, w = integers(200, 512), weight(768, 512)

    def packed():
        for _ in range(2):
            assert torch.equal(hone.torch.linear(x, w), F.linear(x, w))
        (copy,) = _kernel._packed[id(w)][1].values()
        return copy

    first = packed()
    assert packed() is first
    w[5, 300] = 9
    assert packed() is not first
    w.data[:, 7] += 1
    packed()
    w.detach().numpy()[700] = 5
    packed()
    w.data[:64, 128:192] += 1
    packed()
    w.data.tril_()
    packed()
    torch.utils.swap_tensors(w, weight(768, 512))
    packed()
    w.data = integers(768, 512)
    packed()
    key, w = id(w), None
    gc.collect()
    assert key not in _kernel._packed


def test_a_weight_made_in_inference_mode_is_never_packed():
    with torch.inference_mode():
        x, w = integers(200, 512), weight(768, 512)
        hone.torch.linear(x, w)
        w[5, 300] = 9
        assert torch.equal(hone.torch.linear(x, w), F.linear(x, w))
    assert runners() == ["hone"]


def test_the_cpu_follows_pytorchs_threads():
    x, w = integers(200, 512), weight(768, 512)
    before = torch.get_num_threads()
    for threads in (1, 3, before):
        torch.set_num_threads(threads)
        assert torch.equal(hone.torch.linear(x, w), F.linear(x, w))


def test_endless_new_shapes_go_to_pytorch(monkeypatch):
    monkeypatch.setattr(_choice, "_GRACE_SECONDS", 0)
    monkeypatch.setattr(_choice, "_SHARE", 1e-9)
    for width in (5, 6):
        hone.torch.softmax(integers(width))
    assert runners() == ["hone", "pytorch"]
    assert "too many new shapes" in reasons()
