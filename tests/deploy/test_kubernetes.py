import os
import re
import secrets
from pathlib import Path

import pytest
import yaml

from demur_service.settings import Settings
from tests.deploy.tools import DEPLOY, read_yaml, run, running
from tests.support.programs import ROOT
from tests.support.server import free_port, wait_for

MANIFESTS = DEPLOY / "kubernetes"
DRY_RUN = ("apply", "--dry-run=server", "--validate=strict", "--warnings-as-errors", "--filename=-")
CORE_KINDS = {"Namespace", "Deployment", "Service", "PodDisruptionBudget", "HorizontalPodAutoscaler"}


def build(folder):
    """The resources, by kind."""
    built = run("kustomize", "build", folder).stdout
    return {resource["kind"]: resource for resource in yaml.safe_load_all(built)}


def pod_of(resources):
    return resources["Deployment"]["spec"]["template"]["spec"]


@pytest.fixture(scope="module")
def documented_overlay(tmp_path_factory):
    """The manual's example, which adds both components to the GPU overlay."""
    manual = (ROOT / "docs" / "deployment.md").read_text()
    [example] = re.findall(r"```yaml\n(# deploy/kubernetes/mine/.*?)```", manual, re.DOTALL)
    folder = tmp_path_factory.mktemp("overlay")
    (folder / "kustomization.yaml").write_text(
        example.replace("../", f"{os.path.relpath(MANIFESTS, folder)}/")
    )
    return build(folder)


@pytest.fixture(scope="module")
def kubectl(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    token, port = secrets.token_hex(16), free_port()
    store, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    (folder / "tokens.csv").write_text(f"{token},admin,1,system:masters\n")
    run("openssl", "genrsa", "-out", folder / "accounts.key", 2048)
    etcd = (
        f"--listen-client-urls={store} --advertise-client-urls={store} --listen-peer-urls={peer} "
        f"--initial-advertise-peer-urls={peer} --initial-cluster=default={peer}"
    )
    api_server = (
        f"--etcd-servers={store} --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --secure-port={port} "
        "--endpoint-reconciler-type=none --cert-dir=. --token-auth-file=tokens.csv "
        f"--service-account-issuer=https://127.0.0.1:{port} --service-account-key-file=accounts.key "
        "--service-account-signing-key-file=accounts.key"
    )
    access = (f"--server=https://127.0.0.1:{port}", f"--token={token}")
    trust = f"--certificate-authority={folder / 'apiserver.crt'}"

    def call(*arguments, resources=(), check=True):
        text = yaml.safe_dump_all(resources)
        return run("kubectl", *access, trust, *arguments, stdin=text, variables={"HOME": folder}, check=check)

    with (
        running("etcd", *etcd.split(), folder=folder),
        running("kube-apiserver", *api_server.split(), folder=folder),
    ):
        wait_for(lambda: call("get", "--raw=/readyz", check=False).returncode == 0, seconds=120)
        kinds = f"--filename={Path(__file__).with_name('operator_kinds.yaml')}"
        call("apply", kinds)
        call("wait", "--for=condition=Established", "--timeout=60s", kinds)
        # A dry run doesn't create the namespace, whose labels set the pod security level.
        call("apply", "--filename=-", resources=[build(MANIFESTS / "base")["Namespace"]])
        yield call


@pytest.mark.parametrize("name", ["base", "gpu"])
def test_the_api_server_accepts_the_manifests(kubectl, name):
    resources = build(MANIFESTS / name)
    assert set(resources) == CORE_KINDS
    assert kubectl(*DRY_RUN, resources=resources.values()).stdout.count("server dry run") == len(resources)


def test_the_api_server_accepts_the_documented_overlay(kubectl, documented_overlay):
    assert set(documented_overlay) == CORE_KINDS | {"ServiceMonitor", "PrometheusRule"}
    accepted = kubectl(*DRY_RUN, resources=documented_overlay.values()).stdout
    assert accepted.count("server dry run") == len(documented_overlay)
    [container] = pod_of(documented_overlay)["containers"]
    assert container["image"] == "registry.example.com/demur:0.2.0-gpu"
    assert container["resources"]["limits"]["nvidia.com/gpu"] == 1
    assert {mount["mountPath"] for mount in container["volumeMounts"]} == {"/models", "/tmp"}


@pytest.mark.parametrize(
    ("change", "complaint"),
    [({"hostNetwrok": True}, "unknown field"), ({"securityContext": {}}, 'PodSecurity "restricted')],
)
def test_the_dry_run_notices_a_typo_and_a_lax_pod(kubectl, change, complaint):
    resources = build(MANIFESTS / "base")
    pod_of(resources).update(change)
    refused = kubectl(*DRY_RUN, resources=resources.values(), check=False)
    assert refused.returncode != 0
    assert complaint in refused.stderr


def test_the_operator_gets_the_same_rules_and_the_job_name_they_expect(documented_overlay):
    rules = read_yaml(DEPLOY / "prometheus" / "rules.yml")
    assert documented_overlay["PrometheusRule"]["spec"] == rules, "run prometheus-operator/copy-rules"
    monitor, service = documented_overlay["ServiceMonitor"]["spec"], documented_overlay["Service"]
    assert monitor["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    assert service["metadata"]["labels"][monitor["jobLabel"]] == "demur"
    assert monitor["endpoints"][0]["port"] == service["spec"]["ports"][0]["name"]


@pytest.mark.parametrize("name", ["base", "gpu"])
def test_a_pod_has_time_to_drain_and_finish_its_requests(name, monkeypatch):
    pod = pod_of(build(MANIFESTS / name))
    assert pod["enableServiceLinks"] is False
    for variable in pod["containers"][0]["env"]:
        assert variable["name"].removeprefix("DEMUR_").lower() in Settings.model_fields
        monkeypatch.setenv(variable["name"], variable.get("value", ""))
    settings = Settings(model="any.onnx")
    assert settings.drain_seconds > 0
    assert pod["terminationGracePeriodSeconds"] > settings.drain_seconds + settings.deadline_seconds
