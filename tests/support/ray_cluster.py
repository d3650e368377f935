"""A real Ray cluster on one machine: each node in a network namespace of its own, with PostgreSQL beside them.

The nodes hang on a bridge in the caller's namespace, which must have no way out. They have no default route.
Each has a private Ray folder, and all run one copy of the source, which a test may change to upgrade them.
"""

import asyncio
import os
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import AsyncExitStack, suppress
from pathlib import Path

import httpx
import psutil

from actors.release import PACKAGES
from cluster.scripted import ScriptedServer
from populace.testing import eventually
from tests.support.postgres import PostgresServer
from tests.support.programs import missing, need
from tests.support.stage import Audience

BIN = Path(sys.executable).parent
SOURCE = Path(__file__).parents[2]
RAY_SETTINGS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_health_check_period_ms": "500",
    "RAY_health_check_timeout_ms": "1200",
    "RAY_health_check_failure_threshold": "3",
    "RAY_worker_niceness": "0",
    "RAY_num_workers_soft_limit": "4",
    "RAY_preload_python_modules": "cluster.preload",
}
"""As in the manifests."""
BESIDE_OTHER_TESTS = {"RAY_health_check_period_ms": "1000", "RAY_health_check_timeout_ms": "2000"}
_BRIDGE = "populace"
START_ATTEMPTS = 4
"""A raylet gives its agent 15 s to start, whatever the settings, and a busy machine can miss that."""


def _ip(*arguments):
    return subprocess.run(["ip", *map(str, arguments)], check=True, capture_output=True, text=True).stdout


class Node:
    def __init__(self, cluster, number):
        self.cluster, self.number = cluster, number
        self.ip = f"{cluster.subnet}.{10 + number}"
        self.env = {}
        """Set on top of the cluster's at the next start."""
        self.labels = {}
        self.folder = cluster.folder / f"node{number}"
        """Its Ray folder, with the logs."""
        self._link = f"{cluster.bridge}n{number}"
        self._holder = None

    async def start(self, *options):
        """Start Ray on it, also after `kill`. A new head is a new cluster, unless RAY_gcs_storage is set."""
        if self._holder is None:
            await asyncio.to_thread(self.plug_in)
        role = ["--address", self.cluster.address]
        if self.number == 0:
            role = ["--head", "--port", "6379", "--dashboard-host", self.ip]
        labels = ",".join(f"{key}={value}" for key, value in self.labels.items())
        for _ in range(START_ATTEMPTS):
            started = await self.run(
                *("ray", "start", *role, "--node-ip-address", self.ip, "--num-cpus", "2", "--num-gpus", "0"),
                *(
                    "--object-store-memory",
                    str(100 * 2**20),
                    *(["--labels", labels] if labels else []),
                    *options,
                ),
            )
            if "timed out during startup" not in started.stdout:
                break
            await eventually(lambda: not self._signal(signal.SIGKILL))
        assert started.returncode == 0, started.stdout

    async def run(self, *command, folder="/", env=None):
        """Run a program on this node. Its two streams come back as `stdout`."""
        inside = ["nsenter", "--target", str(self._holder.pid), "--net", "--mount", f"--wd={folder}"]
        return await self.cluster.run(*inside, *command, env=self.env | (env or {}))

    def processes(self):
        """Whatever runs in its network namespace, and so was started through it."""
        if self._holder is None:
            return []
        ours, found = os.readlink(f"/proc/{self._holder.pid}/ns/net"), []
        for pid in psutil.pids():
            with suppress(OSError, psutil.Error):
                if pid != self._holder.pid and os.readlink(f"/proc/{pid}/ns/net") == ours:
                    found.append(psutil.Process(pid))
        return found

    async def kill(self):
        """As if it lost power: nobody is told, and no connection is closed. `start` brings it back."""
        if self._holder is None:
            return
        await self.partition()
        await eventually(lambda: not self._signal(signal.SIGKILL))
        _ip("link", "delete", self._link)
        self._holder.communicate()
        self._holder = None
        # Nodes share a process table, in which `ray start` would take the others for signs of a running head.
        (self.folder / "ray" / "ray_current_cluster").unlink(missing_ok=True)

    async def freeze(self):
        for _ in range(2):  # the second pass has what was forked during the first
            self._signal(signal.SIGSTOP)

    async def resume(self):
        self._signal(signal.SIGCONT)

    async def partition(self):
        """Drop all its packets: to other nodes, PostgreSQL and the caller. It keeps the home."""
        _ip("link", "set", self._link, "nomaster")

    async def heal(self):
        _ip("link", "set", self._link, "master", self.cluster.bridge)

    async def drain(self):
        listed = await self.cluster.list("nodes", "state=ALIVE")
        (id,) = [node["node_id"] for node in listed if node["node_ip"] == self.ip]
        drained = await self.cluster.nodes[0].run(
            *("ray", "drain-node", "--address", self.cluster.address, "--node-id", id),
            *("--reason", "DRAIN_NODE_REASON_PREEMPTION", "--reason-message", "test"),
        )
        assert drained.returncode == 0, drained.stdout

    def _signal(self, number):
        found = self.processes()
        for process in found:
            with suppress(psutil.Error):
                process.send_signal(number)
        return found

    def plug_in(self):
        """A process holds the namespaces open until its input closes."""
        self.folder.mkdir(exist_ok=True)
        script = 'mount --bind "$0" "$1" && echo ready && exec cat'
        command = [
            "unshare",
            "--net",
            "--mount",
            "sh",
            "-c",
            script,
            self.folder,
            self.cluster.env["RAY_TMPDIR"],
        ]
        self._holder = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self._holder.stdout.readline() == b"ready\n"
        address = (
            f"02:00:00:00:00:{10 + self.number:02x}"  # the same after a restart, for its neighbours' caches
        )
        _ip(
            "link",
            "add",
            self._link,
            "type",
            "veth",
            "peer",
            "eth0",
            "address",
            address,
            "netns",
            self._holder.pid,
        )
        _ip("link", "set", self._link, "master", self.cluster.bridge, "up")
        steps = f"link set lo up\naddress add {self.ip}/24 dev eth0\nlink set eth0 up\n"
        inside = ["nsenter", "--target", str(self._holder.pid), "--net", "ip", "-batch", "-"]
        subprocess.run(inside, input=steps, text=True, check=True)


class RayCluster(Audience):
    """`async with RayCluster(tmp_path, nodes=3) as cluster:`. After `deploy` it has the methods of `Audience`.

    `nodes[0]` is the head. Give nodes their `labels` and `env` before entering.
    """

    def __init__(self, folder, nodes=2, env=None):
        super().__init__()
        if sys.platform != "linux" or os.geteuid() != 0:
            missing("root on Linux, to make network namespaces")
        for program in ("ip", "unshare", "nsenter"):
            need(program)
        if any(_BRIDGE not in route for route in _ip("route").splitlines()):
            missing("a network namespace with loopback only, as `unshare --net` makes")
        number = next(n for n in range(200) if f"{_BRIDGE}{n}:" not in _ip("-oneline", "link"))
        self.bridge, self.subnet = f"{_BRIDGE}{number}", f"10.77.{number}"
        self.hub = f"{self.subnet}.1"
        """The caller's own address, where PostgreSQL and the model listen."""
        self.folder, self.home, self.code = folder, folder / "home", folder / "code"
        self.model = ScriptedServer(self._answer, self.hub)
        self.nodes = [Node(self, number) for number in range(nodes)]
        self.address, self.dashboard = f"{self.nodes[0].ip}:6379", f"http://{self.nodes[0].ip}:8265"
        self.env = RAY_SETTINGS | {
            **BESIDE_OTHER_TESTS,
            "HOME": str(folder / "user"),
            "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}",
            "LANG": "C.UTF-8",
            "PYTHONPATH": str(self.code),
            "POPULACE_HOME": str(self.home),
            "RAY_AUTH_MODE": "token",
            "RAY_DASHBOARD_STARTUP_TIMEOUT_S": "300",
            "RAY_DASHBOARD_SUBPROCESS_MODULE_WAIT_READY_TIMEOUT": "300",
            "RAY_AUTH_TOKEN": secrets.token_hex(),
            **(env or {}),
        }
        self._stack = AsyncExitStack()

    async def __aenter__(self):
        async with AsyncExitStack() as stack:
            _ip("link", "add", self.bridge, "address", "02:00:00:00:00:01", "type", "bridge")
            stack.callback(_ip, "link", "delete", self.bridge)
            _ip("address", "add", f"{self.hub}/24", "dev", self.bridge)
            _ip("link", "set", self.bridge, "up")
            # Short, since it holds sockets. Each node mounts a folder of its own there.
            self.env["RAY_TMPDIR"] = stack.enter_context(tempfile.TemporaryDirectory(prefix="r", dir="/tmp"))
            (self.folder / "user").mkdir(exist_ok=True)
            # Without this file, Ray's dashboard asks cloud metadata addresses which cloud it is on.
            (self.folder / "user" / "ray_bootstrap_config.yaml").write_text("{}")
            for package in PACKAGES:
                shutil.copytree(SOURCE / package, self.code / package)
            self.postgres = PostgresServer("-h", self.hub)
            stack.callback(self.postgres.remove)
            with open(f"{self.postgres.folder}/data/pg_hba.conf", "a") as rules:
                print(f"host all all {self.subnet}.0/24 trust", file=rules)
            self.postgres.control("restart")
            self.database_url = self.env.setdefault("POPULACE_DATABASE_URL", self.new_database())
            await stack.enter_async_context(self.model)
            for node in self.nodes:
                stack.push_async_callback(node.kill)
            await self.nodes[0].start()
            await asyncio.gather(*(node.start() for node in self.nodes[1:]))
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, *_):
        if self.http:
            await self.http.aclose()
        await self._stack.aclose()

    def new_database(self):
        name = self.postgres.new_database().partition("?")[0].rpartition("/")[2]
        return f"postgresql://populace@{self.hub}/{name}"

    async def run(self, *command, env=None, timeout=600):
        """Output goes through a file, since the daemons that `ray start` leaves would keep a pipe open."""
        with tempfile.TemporaryFile("w+") as output:
            streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
            process = await asyncio.create_subprocess_exec(
                *command, env=self.env | (env or {}), cwd="/", **streams
            )
            try:
                await asyncio.wait_for(process.wait(), timeout)
            finally:
                if process.returncode is None:
                    process.kill()
            output.seek(0)
            return subprocess.CompletedProcess(command, process.returncode, output.read())

    async def submit(self, *command, folder=None, timeout=600):
        """`ray job submit`, from outside the cluster."""
        upload = ["--working-dir", str(folder)] if folder else []
        job = ["ray", "job", "submit", "--address", self.dashboard, *upload, "--", *map(str, command)]
        return await self.run(*job, timeout=timeout)

    async def deploy(self, folder, *options):
        """Submit `populace deploy .`, talk to that fleet from now on, and return what the job printed."""
        job = await self.submit("populace", "deploy", ".", *options, folder=folder)
        assert job.returncode == 0 and "The fleet is up" in job.stdout, job.stdout
        if self.http:
            await self.http.aclose()
        self.connect(*((self.home / name).read_text().strip() for name in ("url", "token")))
        return job.stdout

    async def list(self, resource, *filters):
        """The rows of `ray list`, with details."""
        query = [("detail", "true"), ("limit", "10000")]
        for key, _, value in (text.partition("=") for text in filters):
            query += [("filter_keys", key), ("filter_predicates", "="), ("filter_values", value)]
        headers = {"Authorization": f"Bearer {self.env['RAY_AUTH_TOKEN']}"}
        async with httpx.AsyncClient(headers=headers, timeout=60, trust_env=False, verify=False) as http:
            response = await http.get(f"{self.dashboard}/api/v0/{resource}", params=query)
        return response.raise_for_status().json()["data"]["result"]["result"]

    async def actors(self, namespace="populace"):
        """The live actors by name, as Ray describes them: `pid`, `node_id`, `serialized_runtime_env`, ..."""
        listed = await self.list("actors", "state=ALIVE")
        return {actor["name"]: actor for actor in listed if actor["ray_namespace"] == namespace}
