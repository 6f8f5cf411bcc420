"""k8s/, the image and the cluster launcher's config. No operator, pod or cloud node runs here."""

import copy
import re
import secrets
import shlex
import shutil
import subprocess
import tomllib

import pytest
import yaml
from packaging.requirements import Requirement

from probid_ray.cli import main as cli
from tests.cluster.servers import ROOT, free_ports, is_open, program, serving, wait_for

OVERLAYS = sorted(folder.name for folder in (ROOT / "k8s/overlays").iterdir())
LAUNCHER = yaml.safe_load((ROOT / "cluster/aws.yaml").read_text())


@pytest.fixture(scope="module")
def manifests(tmp_path_factory):
    """Every overlay, and a cluster with the two edits that base/cluster/kustomization.yaml offers."""
    edited = shutil.copytree(ROOT / "k8s", tmp_path_factory.mktemp("edited") / "k8s")
    choices = edited / "base/cluster/kustomization.yaml"
    choices.write_text(re.sub(".*shared-volume.*\n", "", choices.read_text()).replace("# - {", "- {"))
    folders = [*(ROOT / "k8s/overlays" / name for name in OVERLAYS), edited / "overlays/cluster"]
    built = (subprocess.check_output([program("kubectl"), "kustomize", folder]) for folder in folders)
    return [manifest for text in built for manifest in yaml.safe_load_all(text)]


def of_kind(manifests, *kinds):
    return [manifest for manifest in manifests if manifest["kind"] in kinds]


def clusters(manifests):
    return [one["spec"].get("rayClusterSpec", one["spec"]) for one in of_kind(manifests, "RayCluster", "RayJob")]


def pods(value):
    """Every pod spec, however deep."""
    if isinstance(value, dict) and "containers" in value:
        return [value]
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else []
    return [pod for one in inner for pod in pods(one)]


def containers(value):
    return [one for pod in pods(value) for one in pod.get("initContainers", []) + pod["containers"]]


@pytest.fixture(scope="module")
def kubectl(shared, tmp_path_factory):
    """A real API server that knows KubeRay's CRDs."""
    etcd, server, client, openssl = map(program, ("etcd", "kube-apiserver", "kubectl", "openssl"))
    folder, token, (store, peer, port) = tmp_path_factory.mktemp("kube"), secrets.token_hex(16), free_ports(3)
    (folder / "tokens").write_text(f"{token},tester,1,system:masters\n")
    subprocess.run([openssl, "genrsa", "-out", folder / "key", "2048"], check=True, capture_output=True)
    stored, peers = f"http://127.0.0.1:{store}", f"http://127.0.0.1:{peer}"
    etcd = [etcd, f"--listen-client-urls={stored}", f"--advertise-client-urls={stored}", f"--listen-peer-urls={peers}"]
    etcd += [f"--initial-advertise-peer-urls={peers}", f"--initial-cluster=default={peers}"]
    server = [server, f"--etcd-servers={stored}", f"--secure-port={port}", "--cert-dir=.", "--token-auth-file=tokens"]
    server += ["--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none"]
    server += ["--service-account-key-file=key", "--service-account-signing-key-file=key", "--anonymous-auth=false"]
    server += ["--service-account-issuer=https://127.0.0.1", "--service-cluster-ip-range=10.0.0.0/24"]
    client = [client, f"--server=https://127.0.0.1:{port}", f"--token={token}", "--certificate-authority=apiserver.crt"]

    def run(*arguments, manifests=(), check=True):
        options = {"cwd": folder, "env": {"HOME": str(folder)}, "capture_output": True, "text": True}
        done = subprocess.run([*client, *arguments], input=yaml.safe_dump_all(manifests), **options)
        assert not (check and done.returncode), done.stderr
        return done

    def is_ready():
        return is_open(port) and run("get", "--raw=/readyz", check=False).returncode == 0

    with serving(etcd, folder, lambda: is_open(store)), serving(server, folder, is_ready):
        run("apply", "--server-side", "--filename", shared / "kuberay")
        wait_for(lambda: run("get", "rayclusters,rayjobs", check=False).returncode == 0, "the CRDs")
        run("apply", "--kustomize", ROOT / "k8s/overlays/setup")  # a dry run needs its namespace
        run("create", "serviceaccount", "default", "--namespace=probid")
        yield run


def dry_run(kubectl, manifests, check=True):
    return kubectl("apply", "--dry-run=server", "--validate=strict", "--filename=-", manifests=manifests, check=check)


def as_pod(spec):
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "pod", "namespace": "probid"}, "spec": spec}


def test_every_manifest_and_each_pod_in_it_passes_the_api_servers_dry_run(kubectl, manifests):
    """The server does not look into a CRD's pod templates. Sent as pods, they also meet the `restricted` standard."""
    everything = manifests + [as_pod(pod) for pod in pods(manifests)]
    done = dry_run(kubectl, everything)
    assert done.stdout.count("(server dry run)") == len(everything)
    assert not done.stderr
    assert len(of_kind(manifests, "RayJob")) == 4


def test_the_dry_run_catches_a_misspelt_field_a_mount_without_a_volume_and_root(kubectl, manifests):
    job = copy.deepcopy(of_kind(manifests, "RayJob")[0])
    job["spec"]["backofLimit"] = 1
    head = job["spec"]["rayClusterSpec"]["headGroupSpec"]["template"]["spec"]
    as_root = head | {"securityContext": head["securityContext"] | {"runAsUser": 0}}
    told = dry_run(kubectl, [job, as_pod(head | {"volumes": []}), as_pod(as_root)], check=False).stderr
    assert all(fault in told for fault in ("backofLimit", 'Not found: "shared"', "runAsUser=0"))


def test_each_entry_point_parses_and_writes_to_the_shared_volume(manifests, monkeypatch):
    lines = [shlex.split(job["spec"]["entrypoint"]) for job in of_kind(manifests, "RayJob")]
    steps = containers(of_kind(manifests, "CronJob"))
    lines += [step["command"][step["command"].index("--") + 1 :] + step["args"] for step in steps]
    called = []
    for commands in (cli.COMMANDS, cli.rlbp.COMMANDS):
        for name, command in commands.items():

            def accept(*arguments, **flags):
                called.append(flags["out"])

            accept.__wrapped__, accept.__annotations__ = command, command.__annotations__
            monkeypatch.setitem(commands, name, accept)
    for words in lines:
        assert words[:3] == ["python", "-m", "probid_ray"]
        assert all((ROOT / word).exists() for word in words if word.endswith(".yaml"))
        cli.main(words[3:])
    assert len(set(called)) == len(lines) == 7
    assert all(out.startswith("/shared/") for out in called)


def test_the_rules_that_only_kuberays_operator_checks(manifests):
    for one in of_kind(manifests, "RayCluster", "RayJob"):
        assert re.fullmatch("[a-z][a-z0-9-]{0,45}[a-z0-9]", one["metadata"]["name"])
    for job in of_kind(manifests, "RayJob"):
        assert job["spec"]["backoffLimit"] > 0 and job["spec"]["shutdownAfterJobFinishes"]
        assert "clusterSelector" not in job["spec"]  # or it would not be retried
        assert "\n" not in job["spec"]["entrypoint"]
    for cluster in clusters(manifests):
        assert cluster["enableInTreeAutoscaling"]
        assert all(
            0 <= one["minReplicas"] <= one["replicas"] < one["maxReplicas"] for one in cluster["workerGroupSpecs"]
        )
        assert not any("restartPolicy" in pod for pod in pods(cluster))


def test_pods_are_limited_and_the_ray_api_is_closed_to_outsiders(manifests):
    assert all(pod["securityContext"]["runAsNonRoot"] for pod in pods(manifests))
    assert all({"cpu", "memory"} <= one["resources"]["limits"].keys() for one in containers(manifests))
    assert len({one["image"] for one in containers(manifests)}) == 1
    assert {one["metadata"].get("namespace", one["metadata"]["name"]) for one in manifests} == {"probid"}
    for cluster in clusters(manifests):
        assert (cluster["authOptions"]["mode"], cluster["headGroupSpec"]["serviceType"]) == ("token", "ClusterIP")
        assert not cluster["headGroupSpec"].get("enableIngress")
        assert cluster["autoscalerOptions"]["securityContext"] == containers(cluster)[0]["securityContext"]
    (policy,) = of_kind(manifests, "NetworkPolicy")
    inside, operator = policy["spec"]["ingress"]
    assert (policy["spec"]["podSelector"], inside) == ({}, {"from": [{"podSelector": {}}]})
    assert all(source["namespaceSelector"] and source["podSelector"] for source in operator["from"])


def test_jobs_are_told_how_far_each_cluster_can_grow(manifests):
    for cluster in clusters(manifests):
        groups = [
            (one["maxReplicas"], containers(one)[0]["resources"]["limits"]) for one in cluster["workerGroupSpecs"]
        ]
        for name, resource in {"PROBID_MAX_CPUS": "cpu", "PROBID_MAX_GPUS": "nvidia.com/gpu"}.items():
            told = {sum(int(x["value"]) for x in one["env"] if x["name"] == name) for one in containers(cluster)}
            assert told == {sum(count * int(limits.get(resource, 0)) for count, limits in groups)}


def test_the_launchers_config_is_valid_and_private():
    from ray.autoscaler._private.util import prepare_config, validate_config

    validate_config(prepare_config(copy.deepcopy(LAUNCHER)))
    options, types = LAUNCHER["docker"]["run_options"], LAUNCHER["available_node_types"].values()
    for resource in ("CPU", "GPU"):
        most = sum(one.get("max_workers", 0) * one["resources"].get(resource, 0) for one in types)
        assert f"--env PROBID_MAX_{resource}S={most}" in options
    assert "--env RAY_AUTH_MODE=token" in options
    assert "--dashboard-host=127.0.0.1" in LAUNCHER["head_start_ray_commands"][-1]
    assert all(source.startswith("~") or (ROOT / source).exists() for source in LAUNCHER["file_mounts"].values())


def test_every_copy_of_rays_version_is_that_of_the_constraints():
    (version,) = re.findall(r"^ray==(.*)", (ROOT / "constraints.txt").read_text(), re.MULTILINE)
    wanted = map(Requirement, tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"])
    assert version in next(one for one in wanted if one.name == "ray").specifier
    assert yaml.safe_load((ROOT / "k8s/base/cluster/ray-cluster.yaml").read_text())["spec"]["rayVersion"] == version
    assert LAUNCHER["docker"]["image"].startswith(f"rayproject/ray:{version}-")
    assert "--constraint constraints.txt" in (ROOT / "Dockerfile").read_text()


def test_the_image_copies_only_files_that_reach_the_builder():
    copied = re.findall(r"^COPY (.*) \S+$", (ROOT / "Dockerfile").read_text(), re.MULTILINE)
    sent = re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.MULTILINE)
    assert sorted(" ".join(copied).split()) == sorted(sent)
    assert all((ROOT / name).exists() for name in sent)
