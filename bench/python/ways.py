"""Each way to call a library from Python. A way gives some functions, of which the fastest counts,
and their operands as they like them. A function writes to `out` if it can."""

import importlib
from collections.abc import Callable
from typing import Any

torch: Any = importlib.import_module("torch")

Function = Callable[..., Any]


def searched(operands: list[Any], activation: str, tf32: bool) -> Any:
    return importlib.import_module("cublaslt").algorithms(operands, activation, tf32)


def attention(request: dict[str, Any], inputs: list[Any]) -> list[Function]:
    backends = importlib.import_module("torch.nn.attention")
    name = "CUDNN_ATTENTION" if request["way"] == "cudnn" else "FLASH_ATTENTION"
    attend = torch.nn.functional.scaled_dot_product_attention
    options = {"is_causal": request["causal"], "scale": request["scale"]}

    def usual(q: Any, k: Any, v: Any, out: Any) -> Any:
        with backends.sdpa_kernel(getattr(backends.SDPBackend, name)):
            return attend(q, k, v, enable_gqa=q.shape[1] != k.shape[1], **options)

    def heads_as_queries(q: Any, k: Any, v: Any, out: Any) -> Any:
        return usual(q.view(*k.shape[:2], -1, q.shape[3]), k, v, out)

    return [usual] if request["causal"] or inputs[0].shape[2] > 1 else [usual, heads_as_queries]


def functions(request: dict[str, Any], inputs: list[Any]) -> tuple[list[Function], list[Any]]:
    match request["way"]:
        case "memcpy":
            return [lambda x, out: x.clone() if out is None else out.copy_(x)], inputs
        case "elementwise":
            return [torch.neg], inputs
        case "softmax":
            softmax = torch._log_softmax if request["log"] else torch._softmax
            return [lambda x, out: softmax(x, 1, False, out=out)], inputs
        case "compiled":
            torch.compiler.reset()
            softmax = torch.log_softmax if request["log"] else torch.softmax
            compiled = torch.compile(lambda x: softmax(x, 1), dynamic=False)
            return [lambda x, out: compiled(x)], inputs
        case "matmul":
            return [torch.matmul], inputs
        case "searched":
            return searched(inputs, request["activation"], request["tf32"]), inputs
        case "flash" | "cudnn":
            return attention(request, inputs), inputs
        case "Attention" | "MultiHeadAttention" | "GroupQueryAttention":
            return [importlib.import_module("ort_attention").bind(request, *inputs)], []
    a, codes, scales = inputs
    group = request["group"]
    match request["way"]:
        case "decoded":
            weights = codes * scales.repeat_interleave(group, 1)[:, : codes.shape[1]]
            operands = [a, weights.to(a.dtype).mT]
            return [torch.matmul, *searched(operands, "identity", False)], operands
        case "int4pack":
            halves = (codes + 8).to(torch.uint8)
            packed = torch._convert_weight_to_int4pack(halves[:, ::2] << 4 | halves[:, 1::2], 8)
            table = torch.stack([scales.mT, 0 * scales.mT], 2).to(a.dtype).contiguous()
            multiply = torch._weight_int4pack_mm
            return [lambda x, w, s, out: multiply(x, w, group, s)], [a, packed, table]
    return [torch._int_mm], [a, codes.mT]
