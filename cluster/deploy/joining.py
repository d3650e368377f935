"""Connects to a running Ray so that the actors made there owe nothing to the job that made them."""

import json
import logging
import os
from collections.abc import Iterator
from contextlib import chdir, contextmanager

from entities.base.errors import UserError

JOB_CONFIG = "RAY_JOB_CONFIG_JSON_ENV_VAR"
"""How `ray job submit` hands its runtime_env to the driver, whose actors would all inherit it."""


@contextmanager
def joined() -> Iterator[None]:
    """Be a driver for the length of the block, in the root folder. Ray must not be imported yet.

    Actors then take their code from each node's own installation, can start on spare workers, and don't
    need the job's working_dir, which Ray would otherwise put on their path.
    """
    os.environ["RAY_ENABLE_UV_RUN_RUNTIME_ENV"] = "0"
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    if config := os.environ.get(JOB_CONFIG):
        os.environ[JOB_CONFIG] = json.dumps(json.loads(config) | {"runtime_env": {}})
    address = os.environ.get("RAY_ADDRESS") or "auto"
    if "://" in address:
        raise UserError(
            f"This command runs on a node of the cluster, and RAY_ADDRESS is {address}. Submit it: "
            "`ray job submit --working-dir DIR -- populace deploy .`"
        )

    import ray
    from ray.exceptions import RayError

    with chdir("/"):
        try:
            ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
        except (ConnectionError, RayError) as error:
            raise UserError(
                "Can't join a Ray cluster from here. Run this with `ray job submit` or on one of its nodes; "
                f"`populace up` starts a Ray of its own. Ray says: {error}"
            ) from None
        try:
            yield
        finally:
            ray.shutdown()
