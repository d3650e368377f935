# One image for the head, the workers and the executor. From the repository's root:
#   docker build -f cluster/manifests/Dockerfile -t REGISTRY/populace:0.1.0 .
FROM python:3.11-slim-bookworm

# bubblewrap and git are for the sandbox, wget for KubeRay's probes, rsync and ssh for Ray's VM launcher.
RUN apt-get update \
    && apt-get install -y --no-install-recommends bubblewrap git openssh-client procps rsync wget \
    && rm -rf /var/lib/apt/lists/*

ARG EXTRAS=postgres,slack,telegram,discord
# Keep it the same as rayVersion in kuberay.yaml.
ARG RAY_VERSION=2.61.0
# pip compiles the bytecode, without which a wake takes three times as long.
# boto3 is for the VM launcher's autoscaler, which runs in the head's container.
RUN --mount=type=bind,target=/source \
    pip install --no-cache-dir --compile "/source[${EXTRAS}]" "ray[default]==${RAY_VERSION}" boto3

RUN useradd --create-home --uid 1000 populace
USER 1000
WORKDIR /home/populace
# Without this file, Ray's dashboard asks cloud metadata addresses which cloud it is on.
RUN echo '{}' > ray_bootstrap_config.yaml

# Spare workers that have populace imported make a wake fast, and a runtime_env would bypass them.
# Ray would run workers at nice 15, which starves them on a busy node.
ENV RAY_preload_python_modules=cluster.preload \
    RAY_num_workers_soft_limit=4 \
    RAY_worker_niceness=0 \
    MALLOC_ARENA_MAX=1 \
    MALLOC_MMAP_THRESHOLD_=270000 \
    RAY_ENABLE_UV_RUN_RUNTIME_ENV=0 \
    RAY_USAGE_STATS_ENABLED=0
