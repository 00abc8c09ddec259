"""Converts Whisper from safetensors to an 8-bit CTranslate2 model."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from ctranslate2.specs import WhisperSpec
from safetensors.numpy import load_file
from tokenizers import Tokenizer

from ...config.local_models import LocalModel

_TIMESTAMP_STEP = 0.02


def prepare(model: LocalModel, raw: Path, ready: Path) -> None:
    config = json.loads((raw / "config.json").read_bytes())
    generation = json.loads((raw / "generation_config.json").read_bytes())
    spec = WhisperSpec(
        config["encoder_layers"],
        config["encoder_attention_heads"],
        config["decoder_layers"],
        config["decoder_attention_heads"],
    )
    weights = _Weights(raw / "model.safetensors")
    weights.fill_encoder(spec.encoder)
    weights.fill_decoder(spec.decoder)
    spec.register_vocabulary(_vocabulary(raw / "tokenizer.json", config["vocab_size"]))
    spec.config.suppress_ids = generation["suppress_tokens"]
    spec.config.suppress_ids_begin = generation["begin_suppress_tokens"]
    spec.config.alignment_heads = generation["alignment_heads"]
    spec.config.lang_ids = sorted(generation["lang_to_id"].values())
    spec.validate()
    spec.optimize(quantization="int8")
    spec.save(str(ready))
    (raw / "tokenizer.json").rename(ready / "tokenizer.json")


def _vocabulary(file: Path, size: int) -> list[str]:
    ids = Tokenizer.from_file(str(file)).get_vocab()
    timestamps = [f"<|{step * _TIMESTAMP_STEP:.2f}|>" for step in range(size - len(ids))]
    return sorted(ids, key=ids.__getitem__) + timestamps


class _Weights:
    """Copies named tensors into the parts of a CTranslate2 specification."""

    def __init__(self, file: Path) -> None:
        self._tensors = {key.removeprefix("model."): t for key, t in load_file(file).items()}

    def fill_encoder(self, encoder: Any) -> None:
        self._stack(encoder, "encoder")
        self._linear(encoder.conv1, "encoder.conv1")
        self._linear(encoder.conv2, "encoder.conv2")

    def fill_decoder(self, decoder: Any) -> None:
        self._stack(decoder, "decoder")
        embeddings = self._tensors["decoder.embed_tokens.weight"]
        decoder.embeddings.weight = decoder.projection.weight = embeddings
        for index, layer in enumerate(decoder.layer):
            self._attention(layer.attention, f"decoder.layers.{index}.encoder_attn", "q", "kv")

    def _stack(self, stack: Any, name: str) -> None:
        stack.position_encodings.encodings = self._tensors[f"{name}.embed_positions.weight"]
        self._norm(stack.layer_norm, f"{name}.layer_norm")
        for index, layer in enumerate(stack.layer):
            prefix = f"{name}.layers.{index}"
            self._attention(layer.self_attention, f"{prefix}.self_attn", "qkv")
            self._linear(layer.ffn.linear_0, f"{prefix}.fc1")
            self._linear(layer.ffn.linear_1, f"{prefix}.fc2")
            self._norm(layer.ffn.layer_norm, f"{prefix}.final_layer_norm")

    def _attention(self, attention: Any, name: str, *fused_groups: str) -> None:
        *inputs, output = attention.linear
        for linear, group in zip(inputs, fused_groups, strict=True):
            self._linear(linear, *(f"{name}.{letter}_proj" for letter in group))
        self._linear(output, f"{name}.out_proj")
        self._norm(attention.layer_norm, f"{name}_layer_norm")

    def _linear(self, linear: Any, *names: str) -> None:
        weights = [self._tensors[f"{name}.weight"] for name in names]
        biases = [  # The key projection has no bias.
            self._tensors.get(f"{name}.bias", np.zeros(len(weight), weight.dtype))
            for name, weight in zip(names, weights, strict=True)
        ]
        linear.weight, linear.bias = np.concatenate(weights), np.concatenate(biases)

    def _norm(self, norm: Any, name: str) -> None:
        norm.gamma, norm.beta = self._tensors[f"{name}.weight"], self._tensors[f"{name}.bias"]
