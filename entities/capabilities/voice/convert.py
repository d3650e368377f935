"""Whisper as transformers saves it, rewritten for faster-whisper. CTranslate2's own converter needs torch."""

import json
import shutil
from pathlib import Path
from typing import Any

import numpy as np
from ctranslate2.specs import WhisperSpec
from numpy.typing import NDArray
from safetensors.numpy import load_file


def convert(source: Path, target: Path) -> None:
    config, generation, tokenizer = (
        json.loads((source / f"{name}.json").read_bytes())
        for name in ("config", "generation_config", "tokenizer")
    )
    sizes = (
        config[f"{half}_{size}"] for half in ("encoder", "decoder") for size in ("layers", "attention_heads")
    )
    spec = WhisperSpec(*sizes)
    _Tensors(load_file(source / "model.safetensors")).fill(spec)

    ids = tokenizer["model"]["vocab"] | {token["content"]: token["id"] for token in tokenizer["added_tokens"]}
    tokens = sorted(ids, key=ids.get)
    timestamps = [f"<|{step / 50:.2f}|>" for step in range(config["vocab_size"] - len(tokens))]
    spec.register_vocabulary(tokens + timestamps)
    spec.config.suppress_ids = generation.get("suppress_tokens") or []
    spec.config.suppress_ids_begin = generation.get("begin_suppress_tokens") or []
    spec.config.lang_ids = sorted(generation.get("lang_to_id", {}).values())
    spec.config.alignment_heads = generation.get("alignment_heads") or []
    spec.validate()
    spec.optimize(quantization="int8")
    spec.save(str(target))
    for name in ("tokenizer.json", "preprocessor_config.json"):
        shutil.copyfile(source / name, target / name)


class _Tensors:
    def __init__(self, tensors: dict[str, NDArray[Any]]) -> None:
        self._tensors = tensors

    def fill(self, spec: Any) -> None:
        self._copy(spec.encoder.conv1, "encoder.conv1")
        self._copy(spec.encoder.conv2, "encoder.conv2")
        embeddings = self._take("decoder.embed_tokens.weight")
        spec.decoder.embeddings.weight = spec.decoder.projection.weight = embeddings
        for half, stack in (("encoder", spec.encoder), ("decoder", spec.decoder)):
            stack.position_encodings.encodings = self._take(f"{half}.embed_positions.weight")
            self._copy(stack.layer_norm, f"{half}.layer_norm")
            for number, layer in enumerate(stack.layer):
                name = f"{half}.layers.{number}"
                self._attention(layer.self_attention, f"{name}.self_attn", ["qkv"])
                if half == "decoder":
                    self._attention(layer.attention, f"{name}.encoder_attn", ["q", "kv"])
                self._copy(layer.ffn.linear_0, f"{name}.fc1")
                self._copy(layer.ffn.linear_1, f"{name}.fc2")
                self._copy(layer.ffn.layer_norm, f"{name}.final_layer_norm")

    def _attention(self, spec: Any, name: str, fused: list[str]) -> None:
        """Each of `fused` names the projections that become one matrix. Whisper's keys have no bias."""
        for linear, parts in zip(spec.linear[:-1], fused, strict=True):
            weights = [self._take(f"{name}.{part}_proj.weight") for part in parts]
            no_bias = np.zeros(len(weights[0]), np.float32)
            biases = [no_bias if part == "k" else self._take(f"{name}.{part}_proj.bias") for part in parts]
            linear.weight, linear.bias = np.concatenate(weights), np.concatenate(biases)
        self._copy(spec.linear[-1], f"{name}.out_proj")
        self._copy(spec.layer_norm, f"{name}_layer_norm")

    def _copy(self, spec: Any, name: str) -> None:
        weight, bias = self._take(f"{name}.weight"), self._take(f"{name}.bias")
        if name.endswith("layer_norm"):
            spec.gamma, spec.beta = weight, bias
        else:
            spec.weight, spec.bias = weight, bias

    def _take(self, name: str) -> NDArray[np.float32]:
        return self._tensors.pop(f"model.{name}").astype(np.float32, copy=False)
