"""The models. Each holds its own inputs, and is called with no arguments."""

import warnings
from collections.abc import Callable
from typing import Any

import torch
import transformers as hub
from torch import Tensor, nn

Case = Callable[[], nn.Module]

hub.logging.set_verbosity_error()
hub.logging.disable_progress_bar()
warnings.filterwarnings("ignore", category=FutureWarning)

TEXT = (
    "A kernel that is fastest on one machine may be slow on the next, so the only way to know is "
    "to time each candidate where it will run, and to remember the answer. "
)
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
GPT2 = "openai-community/gpt2"
SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"


# No input is padded. Under torch.compile, transformers would still build a mask, and lose the fast
# attention kernels. It builds none for an attention of another name.
ATTENTION = {"attn_implementation": "unmasked"}
hub.AttentionInterface.register("unmasked", hub.AttentionInterface()["sdpa"])


class Forward(nn.Module):
    def __init__(self, model: Any, inputs: Tensor, **options: Any) -> None:
        super().__init__()
        self.model, self.inputs, self.options = model.eval(), nn.Buffer(inputs), options

    def forward(self) -> Tensor:
        return self.model(self.inputs, **self.options)[0]


class Decoding(nn.Module):
    """One more token for each sequence, with the keys and values of the earlier ones at hand."""

    def __init__(self, model: Any, tokens: Tensor) -> None:
        super().__init__()
        self.model, self.token = model.eval(), nn.Buffer(tokens[:, -1:].clone())
        layers = model(tokens[:, :-1], use_cache=True).past_key_values.layers
        self.past = nn.Buffer(torch.stack([torch.stack([x.keys, x.values]) for x in layers]))

    def forward(self) -> Tensor:
        cache = hub.DynamicCache()
        for layer, (keys, values) in enumerate(self.past):
            cache.update(keys, values, layer)
        return self.model(self.token, past_key_values=cache, use_cache=True)[0]


def text(name: str, batch: int, length: int) -> Tensor:
    tokens = hub.AutoTokenizer.from_pretrained(name)(TEXT).input_ids * batch * length
    return torch.tensor(tokens[: batch * length]).view(batch, length)


def encoder(batch: int, length: int) -> nn.Module:
    return Forward(hub.AutoModel.from_pretrained(MINILM, **ATTENTION), text(MINILM, batch, length))


def writer(name: str) -> Any:
    return hub.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32, **ATTENTION)


def prompt(name: str, length: int) -> nn.Module:
    return Forward(writer(name), text(name, 1, length), use_cache=False, logits_to_keep=1)


def untrained(config: Any, kind: Any = hub.AutoModel) -> Any:
    return kind.from_config(config, dtype=torch.bfloat16, **ATTENTION)


def tokens(batch: int, length: int) -> Tensor:
    return torch.randint(1000, (batch, length))


def llama(batch: int) -> nn.Module:
    """Beside so few layers the vocabulary's product would count for too much, so it is left out."""
    config = hub.LlamaConfig(
        num_hidden_layers=4, intermediate_size=14336, num_key_value_heads=8, vocab_size=1000
    )
    return Decoding(untrained(config), tokens(batch, 128))


CASES: dict[str, dict[str, Case]] = {
    "cpu": {
        "MiniLM, 1x32": lambda: encoder(1, 32),
        "MiniLM, 8x128": lambda: encoder(8, 128),
        "GPT-2, prompt of 64": lambda: prompt(GPT2, 64),
        "GPT-2, decoding": lambda: Decoding(writer(GPT2), text(GPT2, 1, 64)),
        "SmolLM2, prompt of 64": lambda: prompt(SMOLLM, 64),
        "SmolLM2, decoding": lambda: Decoding(writer(SMOLLM), text(SMOLLM, 1, 64)),
    },
    "cuda": {
        "BERT-base, 8x512": lambda: Forward(untrained(hub.BertConfig()), tokens(8, 512)),
        "ViT-B, 32 images": lambda: Forward(
            untrained(hub.ViTConfig()), torch.randn(32, 3, 224, 224, dtype=torch.bfloat16)
        ),
        "GPT-2, 1x197": lambda: Forward(
            untrained(hub.GPT2Config(), hub.AutoModelForCausalLM), tokens(1, 197), use_cache=False
        ),
        "Llama-3-8B, 4 layers, decoding 1": lambda: llama(1),
        "Llama-3-8B, 4 layers, decoding 8": lambda: llama(8),
    },
}
