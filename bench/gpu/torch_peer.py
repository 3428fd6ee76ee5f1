"""Times PyTorch's kernels, cuBLAS and a device copy for hone-bench, which embeds this file.

The one argument is the text of cublaslt.py.

Standard input is a socket. A message is a 64-bit length and that many bytes. Requests are JSON; a
`load` is followed by its inputs, and each request gets one answer.
"""

import importlib
import json
import socket
import sys
import types
from collections.abc import Callable
from typing import Any

torch: Any = importlib.import_module("torch")

cublaslt: Any = types.ModuleType("cublaslt")
exec(sys.argv[1], vars(cublaslt))

LAUNCHES_A_BURST = 200
GATE_CYCLES_A_CALL = 100_000  # about 50 microseconds, in which Python queues one call
SEARCH_MICROSECONDS = 2000  # for each of a library's algorithms
DTYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16, "i8": torch.int8}

Function = Callable[..., Any]

link = socket.socket(fileno=0)


def receive() -> bytearray:
    header = link.recv(8, socket.MSG_WAITALL)
    if not header:
        sys.exit()
    message = bytearray(int.from_bytes(header, sys.byteorder))
    view = memoryview(message)
    while view:
        view = view[link.recv_into(view) or sys.exit() :]
    return message


def send(message: bytes) -> None:
    link.sendall(len(message).to_bytes(8, sys.byteorder) + message)


def functions(request: dict[str, Any], inputs: list[Any]) -> tuple[list[Function], list[Any]]:
    """Those to choose from, and their operands as they like them. They write to `out` if they can."""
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
            return cublaslt.algorithms(inputs, request["activation"], request["tf32"]), inputs
    a, codes, scales = inputs
    group = request["group"]
    match request["way"]:
        case "decoded":
            weights = codes * scales.repeat_interleave(group, 1)[:, : codes.shape[1]]
            operands = [a, weights.to(a.dtype).mT]
            return [torch.matmul, *cublaslt.algorithms(operands, "identity", False)], operands
        case "int4pack":
            halves = (codes + 8).to(torch.uint8)
            packed = torch._convert_weight_to_int4pack(halves[:, ::2] << 4 | halves[:, 1::2], 8)
            table = torch.stack([scales.mT, 0 * scales.mT], 2).to(a.dtype).contiguous()
            multiply = torch._weight_int4pack_mm
            return [lambda x, w, s, out: multiply(x, w, group, s)], [a, packed, table]
    return [torch._int_mm], [a, codes.mT]


class Run:
    def __init__(self, request: dict[str, Any]) -> None:
        self.request = request
        self.inputs = []
        for operand in request["inputs"]:
            stored = torch.frombuffer(receive(), dtype=DTYPES[operand["dtype"]])
            stored = stored.reshape(operand["shape"]).cuda()
            self.inputs.append(stored.mT if operand["transposed"] else stored)
        choices, operands = functions(request, self.inputs)
        self.call = choices[0]
        self.sets = [[t.clone() for t in operands] for _ in range(request["sets"])]
        self.results = [self.call(*each, out=None) for each in self.sets]
        self.calls = 0
        if len(choices) > 1:
            calls = min(LAUNCHES_A_BURST // 4, 2 + int(SEARCH_MICROSECONDS / self.time(2)))
            finalists = sorted(choices, key=lambda each: self.trial(each, calls))[:4]
            self.call = min(finalists, key=lambda each: self.trial(each, 4 * calls))

    def trial(self, function: Function, calls: int) -> float:
        self.call = function
        return self.time(calls)

    def launch(self) -> None:
        i = self.calls % len(self.sets)
        self.results[i] = self.call(*self.sets[i], out=self.results[i])
        self.calls += 1

    def time(self, calls: int) -> float:
        torch.backends.cuda.matmul.allow_tf32 = self.request["tf32"]
        self.launch()
        before, after = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        milliseconds = 0.0
        for first in range(0, calls, LAUNCHES_A_BURST):
            count = min(LAUNCHES_A_BURST, calls - first)
            slowness = 3 if self.request["way"] == "compiled" else 1
            torch.cuda._sleep((count + 2) * slowness * GATE_CYCLES_A_CALL)
            before.record()
            for _ in range(count):
                self.launch()
            after.record()
            after.synchronize()
            milliseconds += before.elapsed_time(after)
        return milliseconds * 1000 / calls

    def output(self) -> bytes:
        result = self.call(*self.sets[0], out=None)
        if self.request["way"] == "int_mm":  # whose sums are integers, and are scaled untimed
            (_, codes, scales), (scale, zero) = self.inputs, self.request["a"]
            result = (result - zero * codes.sum(1)) * (scale * scales.mT)
        return bytes(result.flatten().view(torch.uint8).cpu().numpy().data)


def main() -> None:
    # hone adds in f32, so cuBLAS must too.
    torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
    torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False
    about = {
        "device": torch.cuda.get_device_name(),
        "torch": torch.__version__,
        "cuda": torch.version.cuda,
    }
    send(json.dumps(about).encode())
    runs: dict[str, Run] = {}
    while True:
        request = json.loads(receive())
        way = request["way"]
        if request["do"] == "load":
            runs[way] = Run(request)
            send(b"")
        elif request["do"] == "time":
            send(json.dumps(runs[way].time(request["calls"])).encode())
        else:
            send(runs[way].output())


if __name__ == "__main__":
    main()
