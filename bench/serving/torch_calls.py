"""Times small eager calls, hone.torch's beside PyTorch's. Usage: torch_calls.py DEVICE"""

import statistics
import sys
import timeit

import torch
import torch.nn.functional as F

import hone

CALLS = 500

torch.set_grad_enabled(False)
with torch.device(sys.argv[1]):
    layer = torch.nn.Linear(256, 256, dtype=torch.bfloat16)
    x = torch.randn(16, 256, dtype=torch.bfloat16)
w, bias = layer.weight, layer.bias
linear, softmax = hone.torch.linear, hone.torch.softmax
pairs = {
    "linear 16x256x256": (lambda: F.linear(x, w, bias), lambda: linear(x, w, bias)),
    "softmax 16x256": (lambda: torch.softmax(x, -1), lambda: softmax(x, -1)),
}

print("| call | PyTorch, µs | hone.torch | run by |\n| --- | ---: | ---: | --- |")
for name, pair in pairs.items():
    rounds = [[timeit.timeit(call, number=CALLS) / CALLS * 1e6 for call in pair] for _ in range(15)]
    theirs, ours = map(statistics.median, zip(*rounds, strict=True))
    print(f"| {name} | {theirs:.1f} | {ours:.1f} | {hone.torch.report()[-1].runner} |")
