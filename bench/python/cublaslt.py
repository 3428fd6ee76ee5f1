"""cuBLASLt's product with a fused bias and activation, on PyTorch's tensors and stream."""

import ctypes
import importlib
from collections.abc import Callable
from ctypes import byref, c_float, c_int, c_int64, c_size_t, c_void_p
from typing import Any

torch: Any = importlib.import_module("torch")

# From cublasLt.h.
TYPES = {torch.float32: 0, torch.float16: 2, torch.bfloat16: 14}
COMPUTE_F32, COMPUTE_TF32 = 68, 77
TRANSPOSE_FIRST, TRANSPOSE_SECOND, EPILOGUE, BIAS_POINTER = 3, 4, 7, 8
BATCH_COUNT, BATCH_STRIDE = 5, 6
MOST_WORKSPACE, REDUCTIONS, IN_F32 = 1, 3, 2
PLAIN, WITH_BIAS = 1, 4
FUSED = {"identity": 0, "relu": 2, "gelu": 32, "gelu_tanh": 32}  # its GELU is the tanh form

Heuristic = ctypes.c_uint64 * 12  # which starts with the algorithm
MOST_HEURISTICS = 32

library = ctypes.CDLL(f"libcublasLt.so.{torch.version.cuda.partition('.')[0]}")
workspace = torch.empty(64 << 20, dtype=torch.uint8, device="cuda")


def call(name: str, *arguments: Any) -> None:
    if status := getattr(library, f"cublasLt{name}")(*arguments):
        raise RuntimeError(f"cublasLt{name} gave status {status}")


def create(kind: str, *arguments: Any, settings: dict[int, Any]) -> c_void_p:
    made = c_void_p()
    call(f"{kind}Create", byref(made), *arguments)
    for key, value in settings.items():
        call(f"{kind}SetAttribute", made, key, byref(value), c_size_t(ctypes.sizeof(value)))
    return made


handle = create("", settings={})


def layout(x: Any) -> c_void_p:
    """cuBLAS stores by columns, so it sees the transpose of what is stored."""
    rows, columns = (x if x.is_contiguous() else x.mT).shape[-2:]
    batch = {BATCH_COUNT: c_int(len(x)), BATCH_STRIDE: c_int64(rows * columns)}
    sizes = map(c_int64, (columns, rows, columns))
    return create("MatrixLayout", TYPES[x.dtype], *sizes, settings=batch if x.ndim == 3 else {})


def algorithms(operands: list[Any], activation: str, tf32: bool) -> list[Callable[..., Any]]:
    """For each that the heuristics offer, a function of (a, b, perhaps a bias, out)."""
    a, b, *bias = operands
    result = a.new_empty((*a.shape[:-1], b.shape[-1]))
    is_vector = bool(bias) and bias[0].ndim == 1
    settings = {
        TRANSPOSE_FIRST: c_int(not b.is_contiguous()),
        TRANSPOSE_SECOND: c_int(not a.is_contiguous()),
        EPILOGUE: c_int(FUSED.get(activation, 0) | WITH_BIAS * is_vector or PLAIN),
        BIAS_POINTER: c_void_p(bias[0].data_ptr() if is_vector else 0),
    }
    compute = COMPUTE_TF32 if tf32 else COMPUTE_F32
    product = create("MatmulDesc", compute, TYPES[torch.float32], settings=settings)
    layouts = first, second, third, _ = layout(b), layout(a), layout(result), layout(result)
    room = c_size_t(len(workspace))
    wishes = create("MatmulPreference", settings={MOST_WORKSPACE: room, REDUCTIONS: c_int(IN_F32)})
    found, count = (Heuristic * MOST_HEURISTICS)(), c_int()
    call(
        "MatmulAlgoGetHeuristic", handle, product, *layouts, wishes, len(found), found, byref(count)
    )
    one, beta = byref(c_float(1)), byref(c_float(bool(bias) and not is_vector))
    scratch, stream = c_void_p(workspace.data_ptr()), torch.cuda.current_stream().cuda_stream
    last = scratch, room, c_void_p(stream)

    def bound(algorithm: Any) -> Callable[..., Any]:
        def multiply(*tensors: Any, out: Any) -> Any:
            out = torch.empty_like(result) if out is None else out
            x, w, *added, y = (c_void_p(each.data_ptr()) for each in (*tensors, out))
            c = added[0] if added and not is_vector else y
            inputs = one, w, first, x, second, beta, c, third
            call("Matmul", handle, product, *inputs, y, third, algorithm, *last)
            return out if activation in FUSED else torch.nn.functional.silu(out, inplace=True)

        return multiply

    return [bound(each) for each in found[: count.value]]
