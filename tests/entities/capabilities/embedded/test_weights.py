import hashlib
import json
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import gguf
import numpy as np
import pytest

from entities.base.errors import ConfigError
from entities.capabilities.embedded import weights
from entities.capabilities.embedded.weights import CONVERTED, DEFAULT, FALLBACK

GGUF = b"GGUF" + bytes(2_000_000)


class Hub(BaseHTTPRequestHandler):
    """The two routes of the hub that a download uses."""

    def do_GET(self):
        hub, path = self.server, self.path.partition("?")[0]
        hub.requests.append((path, self.headers))
        repo, _, file = path.removeprefix("/api/models")[1:].partition("/resolve/main/")
        if repo not in hub.repos:
            status, body, headers = 401, b"", {"X-Error-Code": "RepoNotFound"}
        elif file:
            status, body = 200, hub.repos[repo][file]
            headers = {"X-Repo-Commit": "c" * 40, "ETag": f'"{hashlib.sha256(body).hexdigest()}"'}
        else:
            listing = {"id": repo, "siblings": [{"rfilename": name} for name in hub.repos[repo]]}
            status, body, headers = 200, json.dumps(listing).encode(), {}
        if self.command == "GET" and file in hub.refused:
            status, body = 403, b""
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(environ):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    server.repos, server.requests, server.refused = {}, [], set()
    threading.Thread(target=server.serve_forever, args=(0.01,)).start()
    environ["HF_ENDPOINT"] = f"http://127.0.0.1:{server.server_port}"
    yield server
    server.shutdown()
    server.server_close()


@pytest.fixture
def lines():
    return []


@pytest.fixture
def fetch(hub, environ, tmp_path, lines):
    return lambda model: weights.fetch(model, base_dir=tmp_path, environ=environ, report=lines.append)


def tiny_fallback():
    """The fallback's files in miniature: one tensor, whose rows hold 0, 1, 2 and 3."""
    rows = np.repeat(np.arange(4, dtype="<f4"), 32)
    data = (rows.view("<u4") >> 16).astype("<u2").tobytes()
    entry = {"dtype": "BF16", "shape": [4, 32], "data_offsets": [0, len(data)]}
    header = json.dumps({"model.layers.0.self_attn.q_proj.weight": entry}).encode()
    ones = "num_attention_heads num_key_value_heads num_hidden_layers max_position_embeddings hidden_size"
    ones += " intermediate_size rms_norm_eps rope_theta bos_token_id eos_token_id"
    documents = {
        "config.json": dict.fromkeys(ones.split(), 1),
        "tokenizer.json": {"model": {"vocab": {"a": 0, "b": 1}, "merges": ["a b"]}, "added_tokens": []},
        "tokenizer_config.json": {"chat_template": "{{ messages }}"},
    }
    files = {name: json.dumps(document).encode() for name, document in documents.items()}
    return {**files, "model.safetensors": len(header).to_bytes(8, "little") + header + data}


def test_the_default_is_downloaded_once_into_the_users_cache(hub, fetch, lines, tmp_path):
    hub.repos[DEFAULT.repo] = {"q-Q4_K_M.gguf": GGUF, "q-Q8_0.gguf": b""}
    got = fetch(None)
    assert got.path.read_bytes() == GGUF
    assert got.path.is_relative_to(tmp_path / "user/.cache/huggingface/hub")
    assert got.notice is None
    assert [lines[0][-12:], lines[-1][-12:]] == [": 0% of 2 MB", "100% of 2 MB"]
    assert all(repo_path.count(DEFAULT.repo) for repo_path, _ in hub.requests)
    assert not any("agent/" in headers["User-Agent"] for _, headers in hub.requests)

    hub.requests.clear()
    assert fetch(None) == fetch(" ") == fetch(str(DEFAULT)) == got
    assert hub.requests == []


def test_without_the_default_the_fallback_is_converted_and_announced(hub, fetch, lines):
    hub.repos[FALLBACK.repo] = tiny_fallback()
    got = fetch(None)
    assert DEFAULT.repo in lines[0]
    assert lines[-1] == got.notice == CONVERTED[FALLBACK]
    (tensor,) = gguf.GGUFReader(got.path).tensors
    assert tensor.name == "blk.0.attn_q.weight"
    assert gguf.dequantize(tensor.data, tensor.tensor_type)[:, 0].round().tolist() == [0, 2, 1, 3]

    hub.requests.clear()
    assert fetch(None) == got
    assert hub.requests == []

    hub.repos[DEFAULT.repo] = {"q-Q4_K_M.gguf": GGUF}
    assert fetch(str(DEFAULT)) == fetch(None) != got


def test_a_named_model_never_falls_back(hub, fetch):
    hub.repos[FALLBACK.repo] = tiny_fallback()
    fetch(None)
    for model in ("org/typo", str(DEFAULT)):
        with pytest.raises(ConfigError, match="no such repository"):
            fetch(model)


def test_with_neither_model_the_error_names_both(fetch):
    with pytest.raises(ConfigError, match=f"{DEFAULT.repo}.*{FALLBACK.repo}.*path of a GGUF"):
        fetch(None)


def test_a_model_with_a_part_missing_is_not_taken_as_cached(hub, fetch):
    first, second = "m-00001-of-00002.gguf", "m-00002-of-00002.gguf"
    hub.repos["org/repo"] = {first: GGUF, second: GGUF + b"2"}
    hub.refused.add(second)
    for _ in range(2):
        with pytest.raises(ConfigError, match="answered 403"):
            fetch("org/repo")
    hub.refused.clear()
    fetch("org/repo").path.with_name(second).unlink()
    assert fetch("org/repo").path.with_name(second).read_bytes() == GGUF + b"2"


def test_racing_fetches_agree_and_clear_what_a_crash_left(hub, fetch, environ, tmp_path):
    environ["HF_HOME"] = str(tmp_path / "hf")
    hub.repos[FALLBACK.repo] = tiny_fallback()
    left = tmp_path / "hf/populace/.staged-crashed/half.gguf"
    left.parent.mkdir(parents=True)
    left.write_bytes(b"GG")
    os.utime(left, (0, 0))
    with ThreadPoolExecutor(4) as pool:
        (got,) = set(pool.map(fetch, [None] * 4))
    assert len(gguf.GGUFReader(got.path).tensors) == 1
    assert sorted(file.suffix for file in got.path.parent.iterdir()) == [".gguf", ".txt"]


def test_a_cache_can_be_moved(hub, fetch, environ, tmp_path):
    hub.repos["org/repo"] = {"m.gguf": GGUF}
    fetch("org/repo")
    environ["HF_HOME"] = str((tmp_path / "user/.cache/huggingface").rename(tmp_path / "moved"))
    environ["HF_HUB_OFFLINE"] = "1"
    assert fetch("org/repo").path.read_bytes() == GGUF
    with pytest.raises(ConfigError, match="HF_HUB_OFFLINE"):
        fetch("org/other")


def test_the_users_token_is_sent(hub, fetch, environ):
    hub.repos["org/repo"] = {"m.gguf": GGUF}
    environ["HF_TOKEN"] = "hf_mine"
    fetch("org/repo")
    assert {headers["Authorization"] for _, headers in hub.requests} == {"Bearer hf_mine"}


def test_a_local_file_must_be_a_gguf(hub, fetch, tmp_path):
    (tmp_path / "m.gguf").write_text("<html>")
    with pytest.raises(ConfigError, match="not a GGUF file"):
        fetch("m.gguf")
    assert hub.requests == []


def test_a_missing_extra_says_how_to_get_it(fetch, monkeypatch):
    monkeypatch.setattr("entities.base.extras.find_spec", lambda name: None)
    with pytest.raises(ConfigError, match=r"pip install .*'xllamacpp"):
        fetch(None)
