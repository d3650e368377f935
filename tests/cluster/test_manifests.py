import json
import re
import shlex
import subprocess
from importlib.metadata import requires, version
from importlib.resources import files

import jsonschema
import kubernetes_validate
import pytest
import yaml
from packaging.requirements import Requirement

from tests.support.ray_cluster import BIN, RAY_SETTINGS

MANIFESTS = files("cluster") / "manifests"
KUBERNETES = "1.33"
OBJECTS = [
    document
    for name in ("kuberay.yaml", "secrets.yaml")
    for document in yaml.safe_load_all((MANIFESTS / name).read_text())
]
(CLUSTER,) = [found["spec"] for found in OBJECTS if found["kind"] == "RayCluster"]
GROUPS = [CLUSTER["headGroupSpec"], *CLUSTER["workerGroupSpecs"]]
PODS = [group["template"] for group in GROUPS] + [
    found["spec"]["template"] for found in OBJECTS if found["kind"] == "Deployment"
]
VMS = yaml.safe_load((MANIFESTS / "vms.yaml").read_text())
DOCKERFILE = (MANIFESTS / "Dockerfile").read_text()


def named(kind):
    return {found["metadata"]["name"]: found for found in OBJECTS if found["kind"] == kind}


def as_object(template):
    return {"apiVersion": "v1", "kind": "PodTemplate", "metadata": {"name": "pod"}, "template": template}


def test_kubernetes_takes_every_object_and_each_pod_of_the_ray_cluster():
    own = [found for found in OBJECTS if found["kind"] != "RayCluster"]
    for found in [*own, *(as_object(group["template"]) for group in GROUPS)]:
        kubernetes_validate.validate(found, KUBERNETES, strict=True)
    misspelt = {"spec": {"containers": [{"name": "ray", "volumeMount": []}]}}
    with pytest.raises(kubernetes_validate.ValidationError):
        kubernetes_validate.validate(as_object(misspelt), KUBERNETES, strict=True)


def test_whatever_a_pod_or_a_service_names_is_there():
    for pod in PODS:
        volumes = {volume["name"]: volume for volume in pod["spec"]["volumes"]}
        (container,) = pod["spec"]["containers"]
        assert {mount["name"] for mount in container["volumeMounts"]} == volumes.keys()
        for volume in volumes.values():
            if "secret" in volume:
                assert volume["secret"]["secretName"] in named("Secret")
            else:
                assert volume["persistentVolumeClaim"]["claimName"] in named("PersistentVolumeClaim")
    for service in named("Service").values():
        (pod,) = [pod for pod in PODS if pod.get("metadata", {}).get("labels") == service["spec"]["selector"]]
        (container,) = pod["spec"]["containers"]
        assert service["spec"]["ports"][0]["targetPort"] in [port["name"] for port in container["ports"]]
        assert "readinessProbe" in container


def test_ray_takes_the_launcher_file_and_every_start_option():
    jsonschema.validate(VMS, json.loads((files("ray.autoscaler") / "ray-schema.json").read_text()))
    commands = [VMS[f"{role}_start_ray_commands"][-1] for role in ("head", "worker")]
    given = {word.partition("=")[0] for command in commands for word in shlex.split(command)[2:]}
    given |= {f"--{name}" for group in GROUPS for name in group["rayStartParams"]}
    usage = subprocess.check_output([BIN / "ray", "start", "--help"], text=True)
    assert given <= {"--memory", *re.findall(r"--[a-z-]+", usage)}  # the help leaves that one out


def test_both_heads_have_the_settings_that_the_test_cluster_runs_with():
    image = dict(re.findall(r"\b(RAY_\w+)=([\w.]+)", DOCKERFILE))
    pod = {entry["name"]: entry["value"] for entry in PODS[0]["spec"]["containers"][0]["env"]}
    machine = dict(re.findall(r"--env (\w+)=(\S+)", " ".join(VMS["docker"]["head_run_options"])))
    for head in (pod, machine):
        assert RAY_SETTINGS.items() <= (image | head).items()
        assert head["RAY_gcs_storage"] == "rocksdb"


def test_the_versions_agree():
    (ray,) = [needed for needed in map(Requirement, requires("populace")) if needed.name == "ray"]
    assert CLUSTER["rayVersion"] in ray.specifier
    assert f"RAY_VERSION={CLUSTER['rayVersion']}\n" in DOCKERFILE
    images = {pod["spec"]["containers"][0]["image"] for pod in PODS} | {VMS["docker"]["image"]}
    assert images == {f"populace:{version('populace')}"}
