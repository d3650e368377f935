"""The program that runs llama.cpp's server. Reads its settings from stdin, and ends when stdin closes."""

import json
import os
import sys

CONTEXT_TOKENS = 16_384
"""Or the length that the model was trained for, if that is less."""
OUTPUT_TOKENS = 4096
PROMPT_CACHE_MIB = 1024


def main() -> None:
    import xllamacpp  # type: ignore[import-untyped]

    settings = json.loads(sys.stdin.readline())
    params = xllamacpp.CommonParams()
    params.model.path = settings["path"]
    params.api_keys = [settings["key"]]
    params.hostnames = ["127.0.0.1"]
    params.port = 0
    params.ui = params.endpoint_slots = params.warmup = False
    params.offline = True
    params.verbosity = 1  # errors
    params.n_parallel = 1
    params.n_ctx = CONTEXT_TOKENS
    params.n_predict = OUTPUT_TOKENS
    params.n_batch = 128  # it reports progress, and notices a hang-up, only between batches
    params.cache_ram_mib = PROMPT_CACHE_MIB
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = settings["threads"]
    try:
        server = xllamacpp.Server(params)
    except RuntimeError as error:
        sys.exit(str(error))
    print(f"\nready {server.listening_address}", flush=True)
    sys.stdin.read()
    os._exit(0)  # an orderly shutdown would first finish the reply in progress


if __name__ == "__main__":
    main()
