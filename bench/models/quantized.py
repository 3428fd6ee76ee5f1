"""What quantising does to SmolLM2-135M: its size, its perplexity on a text, and its speed."""

import argparse
import copy
import math
import statistics
import time
from pathlib import Path
from typing import Any

import torch
import transformers as hub
from cases import SMOLLM
from torch import Tensor, nn

import hone

WINDOW, WINDOWS = 512, 16
PROMPT, WRITTEN, ROUNDS = 64, 64, 5
WAYS: dict[str, dict[str, Any]] = {
    "8 bits, groups of 32": {"bits": 8},
    "4 bits, groups of 32": {"bits": 4},
    "the same, with A not rounded": {"bits": 4, "quantize_a": False},
}


def perplexity(model: Any, windows: Tensor) -> float:
    losses = [float(model(x[None], labels=x[None], use_cache=False).loss) for x in windows]
    return math.exp(statistics.mean(losses))


def tokens_a_second(model: Any, prompt: Tensor) -> float:
    start = time.perf_counter()
    model.generate(prompt[None], min_new_tokens=WRITTEN, max_new_tokens=WRITTEN, do_sample=False)
    return WRITTEN / (time.perf_counter() - start)


def mebibytes_of_layers(model: nn.Module) -> float:
    layers = [x for x in model.modules() if isinstance(x, nn.Linear | hone.torch.QuantizedLinear)]
    return float(sum(x.nbytes for layer in layers for x in layer.state_dict().values())) / 2**20


def main() -> None:
    parser = argparse.ArgumentParser("bench/models/quantized.py", description=__doc__)
    parser.add_argument("text", type=Path, help=f"UTF-8, of {WINDOW * WINDOWS} tokens or more")
    text = " ".join(parser.parse_args().text.read_text("utf-8-sig").split())
    tokens = hub.AutoTokenizer.from_pretrained(SMOLLM)(text, return_tensors="pt").input_ids[0]
    if len(tokens) < WINDOW * WINDOWS:
        parser.error(f"the text has only {len(tokens)} tokens")
    windows = tokens[: WINDOW * WINDOWS].view(WINDOWS, WINDOW)

    torch.set_grad_enabled(False)
    models = {"f32": hub.AutoModelForCausalLM.from_pretrained(SMOLLM, dtype=torch.float32)}
    for name, options in WAYS.items():
        models[name] = hone.torch.quantize(copy.deepcopy(models["f32"]), **options)
    speeds: dict[str, list[float]] = {name: [] for name in models}
    for _ in range(1 + ROUNDS):
        for name, model in models.items():
            speeds[name].append(tokens_a_second(model, tokens[:PROMPT]))

    print("| weights | linear layers, MiB | perplexity | tokens a second | ÷ f32 |")
    print("| --- |" + " ---: |" * 4)
    for name, model in models.items():
        speed, plain = (statistics.median(speeds[way][1:]) for way in (name, "f32"))
        size, quality = mebibytes_of_layers(model), perplexity(model, windows)
        print(f"| {name} | {size:.0f} | {quality:.2f} | {speed:.1f} | {speed / plain:.2f} |")


main()
