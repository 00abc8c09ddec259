"""Converts a BERT sentence encoder from safetensors to an 8-bit CTranslate2 model."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from ctranslate2 import specs
from safetensors.numpy import load_file
from tokenizers import Tokenizer

from ...config.local_models import LocalModel


def prepare(model: LocalModel, raw: Path, ready: Path) -> None:
    config, tensors = (
        json.loads((raw / "config.json").read_bytes()),
        load_file(raw / "model.safetensors"),
    )

    def linear(layer: Any, *names: str) -> None:
        layer.weight = np.concatenate([tensors[f"{name}.weight"] for name in names])
        layer.bias = np.concatenate([tensors[f"{name}.bias"] for name in names])

    def norm(layer: Any, name: str) -> None:
        layer.gamma, layer.beta = (tensors[f"{name}.LayerNorm.{x}"] for x in ("weight", "bias"))

    encoder = specs.TransformerEncoderSpec(
        config["num_hidden_layers"],
        config["num_attention_heads"],
        pre_norm=False,
        activation=specs.Activation.GELU,
        layernorm_embedding=True,
    )
    encoder.scale_embeddings = False
    encoder.embeddings[0].weight = tensors["embeddings.word_embeddings.weight"]
    # Every token has the first type, so that is added to each position.
    encoder.position_encodings.encodings = (
        tensors["embeddings.position_embeddings.weight"]
        + tensors["embeddings.token_type_embeddings.weight"][0]
    )
    norm(encoder.layernorm_embedding, "embeddings")
    for index, layer in enumerate(encoder.layer):
        name, attention = f"encoder.layer.{index}", layer.self_attention
        linear(
            attention.linear[0], *(f"{name}.attention.self.{x}" for x in ("query", "key", "value"))
        )
        linear(attention.linear[1], f"{name}.attention.output.dense")
        norm(attention.layer_norm, f"{name}.attention.output")
        linear(layer.ffn.linear_0, f"{name}.intermediate.dense")
        linear(layer.ffn.linear_1, f"{name}.output.dense")
        norm(layer.ffn.layer_norm, f"{name}.output")

    spec = specs.TransformerEncoderModelSpec(encoder)
    ids = Tokenizer.from_file(str(raw / "tokenizer.json")).get_vocab()
    unused = [f"<unused {number}>" for number in range(config["vocab_size"] - len(ids))]
    spec.register_vocabulary(sorted(ids, key=ids.__getitem__) + unused)
    spec.config.layer_norm_epsilon = config["layer_norm_eps"]
    spec.validate()
    spec.optimize(quantization="int8")
    spec.save(str(ready))
    (raw / "tokenizer.json").rename(ready / "tokenizer.json")
