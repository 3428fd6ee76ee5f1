"""The ONNX models. Each is fetched or exported once, and has PyTorch's model as its reference."""

import functools
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers as hub
from cases import MINILM, SMOLLM, text
from huggingface_hub import hf_hub_download
from torch import Tensor

Sizes = dict[str, int]
# The model's inputs, and its first output as the float model gives it in float64.
Sample = tuple[dict[str, Tensor], Tensor]


@dataclass
class Case:
    file: Callable[[Path], Path]  # makes it in that folder, unless it is there
    sample: Callable[[Sizes], Sample]
    tuned: list[Sizes]
    untuned: list[Sizes]


@functools.cache
def exact(name: str, kind: Any = hub.AutoModel) -> Any:
    return kind.from_pretrained(name, dtype=torch.float64).eval()


def minilm(file: str) -> Case:
    def sample(sizes: Sizes) -> Sample:
        ids = text(MINILM, *sizes.values())
        inputs = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        return inputs, exact(MINILM)(**inputs)[0]

    def sizes(*pairs: tuple[int, int]) -> list[Sizes]:
        return [{"batch_size": batch, "sequence_length": length} for batch, length in pairs]

    return Case(
        lambda _: Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{file}")),
        sample,
        sizes((1, 128), (8, 256)),
        sizes((1, 7), (3, 45), (2, 500)),
    )


def smollm() -> Case:
    def file(folder: Path) -> Path:
        if not (folder / "model.onnx").exists():
            builder = [sys.executable, "-m", "onnxruntime_genai.models.builder", "-m", SMOLLM]
            options = ["-p", "int4", "-e", "cpu", "--extra_options", "hf_token=false"]
            places = ["-o", str(folder), "-c", str(folder / "downloads")]
            subprocess.run([*builder, *places, *options], check=True, capture_output=True)
        return folder / "model.onnx"

    def sample(sizes: Sizes) -> Sample:
        batch, fresh, past, _ = sizes.values()
        ids = text(SMOLLM, batch, past + fresh)
        result = exact(SMOLLM, hub.AutoModelForCausalLM)(ids, use_cache=True)
        inputs = {"input_ids": ids[:, past:], "attention_mask": ids * 0 + 1}
        for index, layer in enumerate(result.past_key_values.layers):
            inputs[f"past_key_values.{index}.key"] = layer.keys[:, :, :past].float()
            inputs[f"past_key_values.{index}.value"] = layer.values[:, :, :past].float()
        return inputs, result.logits[:, past:]

    def sizes(*triples: tuple[int, int, int]) -> list[Sizes]:
        names = "batch_size", "sequence_length", "past_sequence_length", "kv_cache_dim"
        return [dict(zip(names, (*triple, 64), strict=True)) for triple in triples]

    return Case(
        file, sample, sizes((1, 256, 0), (1, 1, 256)), sizes((1, 19, 0), (1, 1, 900), (4, 1, 30))
    )


class FirstOutput(torch.nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, x: Tensor) -> Any:
        return self.model(x)[0]


def exported(load: Callable[..., Any], shape: tuple[int, ...], *batches: list[int]) -> Case:
    """A model of one float input, whose batch is open, as PyTorch exports it."""

    def file(folder: Path) -> Path:
        path, model = folder / "model.onnx", FirstOutput(load(dtype=torch.float32)).eval()
        if not path.exists():
            example, open_axes = (torch.randn(2, *shape),), ({0: "batch"},)
            torch.onnx.export(model, example, path, dynamic_shapes=open_axes, verbose=False)
        return path

    def sample(sizes: Sizes) -> Sample:
        x = torch.randn(sizes["batch"], *shape, generator=torch.Generator().manual_seed(0))
        return {"x": x}, load(dtype=torch.float64)(x.double())[0]

    return Case(file, sample, *([{"batch": size} for size in each] for each in batches))


def loader(kind: Any, name: str) -> Callable[..., Any]:
    return functools.partial(kind.from_pretrained, name)


def whisper_encoder(**options: Any) -> Any:
    return hub.AutoModel.from_pretrained("openai/whisper-tiny", **options).encoder


PICTURE = (3, 224, 224)
CASES = {
    "MiniLM f32": minilm("model.onnx"),
    "MiniLM int8": minilm("model_quantized.onnx"),
    "SmolLM2 4-bit": smollm(),
    "DINOv2-small": exported(loader(hub.AutoModel, "facebook/dinov2-small"), PICTURE, [1], [3]),
    "Whisper-tiny encoder": exported(whisper_encoder, (80, 3000), [1], [2]),
    "ResNet-50": exported(
        loader(hub.AutoModelForImageClassification, "microsoft/resnet-50"), PICTURE, [1], [5]
    ),
}
