"""Times the libraries that Python has for hone-bench, which writes this folder out and runs it.

Usage: serve.py DEVICE THREADS. Standard input is a socket. A message is a 64-bit length and that
many bytes. Requests are JSON; a `load` is followed by its inputs, and each request gets one answer.
"""

import contextlib
import ctypes
import importlib
import importlib.metadata
import json
import os
import socket
import sys
import time
from typing import Any

try:
    torch: Any = importlib.import_module("torch")
except ImportError:
    sys.exit()
ways: Any = importlib.import_module("ways")

DEVICE = sys.argv[1]
LAUNCHES_A_BURST = 200
GATE_CYCLES_A_CALL = 100_000  # about 50 microseconds, in which Python queues one call
SEARCH_MICROSECONDS = 2000  # for each of a library's algorithms
DTYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16, "i8": torch.int8}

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


def keep_workers_off_this_core() -> None:
    """As hone and the other peers do: Linux may wake one here, and leave it for a while."""
    cores = os.sched_getaffinity(0) - {ctypes.CDLL(None).sched_getcpu()}
    for thread in {int(name) for name in os.listdir("/proc/self/task")} - {os.getpid()}:
        with contextlib.suppress(OSError):  # it has ended, or there is no other core
            os.sched_setaffinity(thread, cores)


class Run:
    def __init__(self, request: dict[str, Any], messages: list[bytearray]) -> None:
        self.request = request
        self.inputs = []
        for operand, message in zip(request["inputs"], messages, strict=True):
            stored = torch.frombuffer(message, dtype=DTYPES[operand["dtype"]])
            stored = stored.reshape(operand["shape"]).to(DEVICE, copy=True)
            self.inputs.append(stored.mT if operand["transposed"] else stored)
        choices, operands = ways.functions(request, self.inputs)
        self.call = choices[0]
        self.sets = [[t.clone() for t in operands] for _ in range(request["sets"])]
        self.results = [self.call(*each, out=None) for each in self.sets]
        self.calls = 0
        if len(choices) > 1:
            calls = min(LAUNCHES_A_BURST // 4, 2 + int(SEARCH_MICROSECONDS / self.time(2)))
            finalists = sorted(choices, key=lambda each: self.trial(each, calls))[:4]
            self.call = min(finalists, key=lambda each: self.trial(each, 4 * calls))

    def trial(self, function: Any, calls: int) -> float:
        self.call = function
        return self.time(calls)

    def launch(self) -> None:
        i = self.calls % len(self.sets)
        self.results[i] = self.call(*self.sets[i], out=self.results[i])
        self.calls += 1

    def time(self, calls: int) -> float:
        torch.backends.cuda.matmul.allow_tf32 = self.request["tf32"]
        if DEVICE == "cpu":
            keep_workers_off_this_core()
        self.launch()
        if DEVICE == "cpu":
            start = time.perf_counter()
            for _ in range(calls):
                self.launch()
            return (time.perf_counter() - start) * 1e6 / calls
        before, after = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        milliseconds = 0.0
        for first in range(0, calls, LAUNCHES_A_BURST):
            count = min(LAUNCHES_A_BURST, calls - first)
            slowness = 3 if self.request["way"] in ("compiled", "flash", "cudnn") else 1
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
        return bytes(result.reshape(-1).view(torch.uint8).cpu().numpy().data)


def main() -> None:
    # hone adds in f32, so cuBLAS must too.
    torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
    torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False
    about = {"PyTorch": torch.__version__, "torch.compile": torch.__version__}
    if DEVICE == "cpu":
        torch.set_num_threads(int(sys.argv[2]))
        for found in importlib.metadata.distributions(name="onnxruntime"):
            about["ONNXRuntime"] = found.version
    elif torch.cuda.is_available():
        about |= dict.fromkeys(["cuBLAS", "copy"], f"CUDA {torch.version.cuda}")
        about |= {"cuDNN": str(torch.backends.cudnn.version()), "gpu": torch.cuda.get_device_name()}
    send(json.dumps(about).encode())
    runs: dict[str, Run] = {}
    while True:
        request = json.loads(receive())
        way = request["way"]
        if request["do"] == "load":
            messages = [receive() for _ in request["inputs"]]
            try:
                runs[way] = Run(request, messages)
            except Exception as error:  # as the libraries say that they lack a kernel
                send(repr(error).encode())
            else:
                send(b"")
        elif request["do"] == "time":
            send(json.dumps(runs[way].time(request["calls"])).encode())
        else:
            send(runs[way].output())


if __name__ == "__main__":
    main()
