"""The safetensors of SmolLM2 and SmolLM3 as a GGUF file, without torch."""

import json
from collections.abc import Iterator, Mapping
from importlib.resources import files
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

Kind = gguf.GGMLQuantizationType


def convert(source: Mapping[str, Path], target: Path) -> None:
    config = json.loads(source["config.json"].read_bytes())
    heads, kv_heads = config["num_attention_heads"], config["num_key_value_heads"]
    is_third = config.get("model_type") == "smollm3"
    writer = gguf.GGUFWriter(target, "smollm3" if is_third else "llama")
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q4_0 if is_third else gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads)
    writer.add_head_count_kv(kv_heads)
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_rope_dimension_count(config["hidden_size"] // heads)
    writer.add_tokenizer_pre("smaug-bpe" if is_third else "smollm")
    _add_tokenizer(writer, json.loads(source["tokenizer.json"].read_bytes()))
    template = files(__package__).joinpath("chat.jinja").read_text("utf-8")
    writer.add_chat_template(f"{{%- set can_think = {str(is_third).lower()} -%}}{template}")

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    parts = sorted(path for file, path in source.items() if file.endswith(".safetensors"))
    for name, values in (tensor for part in parts for tensor in _tensors(part)):
        if name.endswith("q_proj.weight"):
            values = _interleave(values, heads)
        elif name.endswith("k_proj.weight"):
            values = _interleave(values, kv_heads)
        kind = Kind.F32 if values.ndim == 1 else Kind.Q4_0 if is_third and "embed" not in name else Kind.Q8_0
        _, renamed = names.mapping[name.removesuffix(".weight")]
        writer.add_tensor(f"{renamed}.weight", gguf.quantize(values, kind), raw_dtype=kind)

    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _add_tokenizer(writer: gguf.GGUFWriter, tokenizer: Mapping[str, Any]) -> None:
    ids = dict(tokenizer["model"]["vocab"])
    types: dict[str, gguf.TokenType] = {}
    for added in tokenizer["added_tokens"]:
        ids[added["content"]] = added["id"]
        types[added["content"]] = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
    tokens = sorted(ids, key=ids.__getitem__)
    writer.add_tokenizer_model("gpt2")
    writer.add_token_list(tokens)
    writer.add_token_types([types.get(token, gguf.TokenType.NORMAL) for token in tokens])
    writer.add_token_merges(
        [pair if isinstance(pair, str) else " ".join(pair) for pair in tokenizer["model"]["merges"]]
    )
    writer.add_add_bos_token(False)


def _tensors(path: Path) -> Iterator[tuple[str, NDArray[Any]]]:
    """The safetensors library can't give bfloat16 to numpy, so the header is read here."""
    with path.open("rb") as file:
        size = int.from_bytes(file.read(8), "little")
        header = json.loads(file.read(size))
        header.pop("__metadata__", None)
        for name, entry in header.items():
            if entry["dtype"] != "BF16":
                raise ValueError(f"{name} is {entry['dtype']}, not BF16")
            start, end = entry["data_offsets"]
            file.seek(8 + size + start)
            halves = np.frombuffer(file.read(end - start), "<u2").reshape(entry["shape"])
            yield name, (halves.astype(np.uint32) << 16).view(np.float32)


def _interleave(weights: NDArray[Any], heads: int) -> NDArray[Any]:
    """Transformers rotates the two halves of a head against each other; llama.cpp rotates neighbours."""
    return weights.reshape(heads, 2, -1, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)
