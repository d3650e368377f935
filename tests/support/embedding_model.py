"""A real embedding model behind llama.cpp's own server. Run as a program, this prepares it or serves it."""

import json
import os
import sys
from pathlib import Path

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
GGUF = Path(__file__).parents[2] / ".cache/embedding/all-MiniLM-L6-v2.gguf"


def prepare():
    import gguf
    import numpy as np
    from huggingface_hub import hf_hub_download

    config, words, weights = (
        Path(hf_hub_download(MODEL, name)).read_bytes()
        for name in ("config.json", "vocab.txt", "model.safetensors")
    )
    config, words = json.loads(config), words.decode().removesuffix("\n").split("\n")
    GGUF.parent.mkdir(parents=True, exist_ok=True)
    writer = gguf.GGUFWriter(partial := GGUF.with_suffix(".partial"), "bert")
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_layer_norm_eps(config["layer_norm_eps"])
    writer.add_causal_attention(False)
    writer.add_pooling_type(gguf.PoolingType.MEAN)
    writer.add_tokenizer_model("bert")
    writer.add_token_type_count(config["type_vocab_size"])
    # WordPiece marks the rest of a word, and llama.cpp its start.
    writer.add_token_list(
        [w[2:] if w.startswith("##") else w if w[0] + w[-1] == "[]" else f"▁{w}" for w in words]
    )

    start = 8 + int.from_bytes(weights[:8], "little")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.BERT, config["num_hidden_layers"])
    for name, entry in json.loads(weights[8:start]).items():
        if entry.get("dtype") == "F32" and not name.startswith("pooler"):
            values = np.frombuffer(weights, "<f4", np.prod(entry["shape"]), start + entry["data_offsets"][0])
            writer.add_tensor(names.get_name(name, (".weight", ".bias")), values.reshape(entry["shape"]))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    partial.rename(GGUF)


def serve():
    """Prints its address, and ends when stdin closes."""
    import xllamacpp

    params = xllamacpp.CommonParams()
    params.model.path, params.hostnames, params.port = str(GGUF), ["127.0.0.1"], 0
    params.embedding = params.offline = True
    params.ui, params.verbosity, params.n_parallel = False, 1, 1
    params.n_ctx = params.n_batch = params.n_ubatch = 512
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = 1
    server = xllamacpp.Server(params)
    print(f"\nready {server.listening_address}", flush=True)
    sys.stdin.read()
    os._exit(0)


if __name__ == "__main__":
    if sys.argv[1] == "serve":
        serve()
    elif not GGUF.exists():
        prepare()
