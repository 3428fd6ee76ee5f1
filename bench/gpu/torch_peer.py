"""Times PyTorch's softmax, cuBLAS and a device copy for hone-bench, which embeds this file.

Standard input is a socket. A message is a 64-bit length and that many bytes. Requests are JSON; a
`load` is followed by its inputs, and each request gets one answer.
"""

import importlib
import json
import socket
import sys
from collections.abc import Callable
from typing import Any

torch: Any = importlib.import_module("torch")

LAUNCHES_A_BURST = 200
GATE_CYCLES_A_CALL = 100_000  # about 50 microseconds, in which Python queues one call
DTYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}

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


def operation(request: dict[str, Any]) -> Callable[..., object]:
    """A function of the output and the inputs."""
    if request["way"] == "memcpy":
        return lambda y, x: y.copy_(x)
    if request["way"] == "elementwise":
        return lambda y, x: torch.neg(x, out=y)
    if request["way"] == "softmax":
        softmax = torch._log_softmax if request["log"] else torch._softmax
        return lambda y, x: softmax(x, 1, False, out=y)
    return lambda y, a, b: torch.matmul(a, b, out=y)


class Run:
    def __init__(self, request: dict[str, Any]) -> None:
        dtype = DTYPES[request["dtype"]]
        inputs = []
        for operand in request["inputs"]:
            stored = torch.frombuffer(receive(), dtype=dtype).reshape(operand["shape"]).cuda()
            inputs.append(stored.mT if operand["transposed"] else stored)
        output = torch.empty(request["output"], dtype=dtype, device="cuda")
        self.sets = [[t.clone() for t in (output, *inputs)] for _ in range(request["sets"])]
        self.call = operation(request)
        self.tf32 = request["tf32"]
        self.calls = 0

    def launch(self) -> None:
        self.call(*self.sets[self.calls % len(self.sets)])
        self.calls += 1

    def time(self, calls: int) -> float:
        torch.backends.cuda.matmul.allow_tf32 = self.tf32
        self.launch()
        before, after = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        milliseconds = 0.0
        for first in range(0, calls, LAUNCHES_A_BURST):
            count = min(LAUNCHES_A_BURST, calls - first)
            torch.cuda._sleep((count + 2) * GATE_CYCLES_A_CALL)
            before.record()
            for _ in range(count):
                self.launch()
            after.record()
            after.synchronize()
            milliseconds += before.elapsed_time(after)
        return milliseconds * 1000 / calls

    def output(self) -> bytes:
        return bytes(self.sets[0][0].flatten().view(torch.uint8).cpu().numpy().data)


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
