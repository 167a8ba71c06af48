import configparser
import json
from pathlib import Path

import pytest

from demur_service.settings import Settings
from tests.deploy.tools import DEPLOY, read_yaml, run
from tests.support.programs import ROOT

GPU = ("-f", "docker-compose.yml")
CPU = (*GPU, "-f", "docker-compose.cpu.yml")
TRAFFIC = ("--profile", "traffic")
VARIANTS = {"gpu": GPU, "cpu": CPU, "gpu with traffic": GPU + TRAFFIC, "cpu with traffic": CPU + TRAFFIC}


def services(options=GPU, **variables):
    done = run(
        "docker-compose", "--env-file", "/dev/null", *options, "config", "--format=json", variables=variables
    )
    assert not done.stderr
    return json.loads(done.stdout)["services"]


def mounts(service, kind="bind"):
    return {mount["target"]: mount["source"] for mount in service.get("volumes", ()) if mount["type"] == kind}


def on_host(service, path):
    """The file of the checkout that a container sees at this path."""
    [found] = [
        source / Path(path).relative_to(target)
        for target, source in mounts(service).items()
        if Path(path).is_relative_to(target)
    ]
    return found


def flags(service):
    return dict(flag.split("=", 1) for flag in service["command"])


@pytest.mark.parametrize("options", VARIANTS.values(), ids=VARIANTS)
def test_each_variant_is_whole_pinned_and_on_loopback(options):
    found = services(options)
    extra = {"traffic"} if "traffic" in options else set()
    assert set(found) == {"demur", "prometheus", "alertmanager", "grafana"} | extra
    for service in found.values():
        assert service["image"].partition(":")[2].count(".") == 2
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", ()))
        assert [source for source in mounts(service).values() if not Path(source).exists()] == []
        if "build" in service:
            assert f" AS {service['build']['target']}\n" in (ROOT / "Dockerfile").read_text()


def test_the_gpu_is_reserved_unless_the_override_is_used():
    gpu, cpu = services(GPU)["demur"], services(CPU)["demur"]
    assert gpu["build"]["target"] == "gpu"
    assert gpu["deploy"]["resources"]["reservations"]["devices"] == [
        {"driver": "nvidia", "count": 1, "capabilities": ["gpu"]}
    ]
    assert cpu["build"]["target"] == "cpu"
    assert "nvidia" not in json.dumps(cpu)


def test_the_model_folder_is_the_demos_or_the_users(tmp_path):
    demo_folder = Path(mounts(services()["demur"])["/models"])
    assert [path.name for path in demo_folder.glob("*.onnx")] == ["demo.onnx"]
    assert mounts(services(DEMUR_MODEL_DIR=str(tmp_path))["demur"]) == {"/models": str(tmp_path)}


def test_opening_demur_to_the_network_opens_nothing_else():
    found = services(DEMUR_BIND="0.0.0.0", DEMUR_PORT="8080")
    [port] = found.pop("demur")["ports"]
    assert (port["host_ip"], port["published"], port["target"]) == ("0.0.0.0", "8080", 8000)
    assert {port["host_ip"] for service in found.values() for port in service["ports"]} == {"127.0.0.1"}


def test_settings_pass_through_to_demur():
    environment = services(DEMUR_WORKERS="3", DEMUR_PORT="8080")["demur"]["environment"]
    assert {name: value for name, value in environment.items() if value} == {
        "DEMUR_WORKERS": "3",
        "DEMUR_STORE": "/store/demur.db",
    }
    known = {f"DEMUR_{name.upper()}" for name in Settings.model_fields}
    assert set(environment) - known == {"DEMUR_MODEL_FILE", "LLM_KEY"}


def test_history_is_kept_in_volumes():
    found = services()
    assert flags(found["prometheus"])["--storage.tsdb.path"] in mounts(found["prometheus"], "volume")
    assert flags(found["alertmanager"])["--storage.path"] in mounts(found["alertmanager"], "volume")
    assert "/var/lib/grafana" in mounts(found["grafana"], "volume")


def test_the_store_is_on_a_volume_unless_it_is_turned_off():
    demur = services()["demur"]
    assert str(Path(demur["environment"]["DEMUR_STORE"]).parent) in mounts(demur, "volume")
    assert services(DEMUR_STORE="")["demur"]["environment"]["DEMUR_STORE"] == ""


def test_the_services_find_their_files_and_each_other():
    found = services()
    address = {name: f"{name}:{service['ports'][0]['target']}" for name, service in found.items()}
    prometheus, alertmanager = (
        read_yaml(on_host(found[name], flags(found[name])["--config.file"]))
        for name in ("prometheus", "alertmanager")
    )
    assert prometheus["scrape_configs"][0]["static_configs"] == [{"targets": [address["demur"]]}]
    assert prometheus["alerting"]["alertmanagers"][0]["static_configs"] == [
        {"targets": [address["alertmanager"]]}
    ]
    assert "view" in alertmanager["route"]["group_by"]

    provisioning = "/etc/grafana/provisioning"
    [source] = read_yaml(on_host(found["grafana"], f"{provisioning}/datasources/prometheus.yml"))[
        "datasources"
    ]
    assert source["url"] == f"http://{address['prometheus']}"
    assert source["jsonData"]["timeInterval"] == prometheus["global"]["scrape_interval"]
    [provider] = read_yaml(on_host(found["grafana"], f"{provisioning}/dashboards/demur.yml"))["providers"]
    home = Path(grafana_ini()["dashboards"]["default_home_dashboard_path"])
    assert home.parent == Path(provider["options"]["path"])
    assert on_host(found["grafana"], home).is_file()


def grafana_ini():
    parser = configparser.ConfigParser()
    parser.read(DEPLOY / "grafana" / "grafana.ini")
    return parser


def test_grafana_has_an_administrator_only_when_given_a_password():
    assert grafana_ini().getboolean("security", "disable_initial_admin_creation")
    assert grafana_ini()["auth.anonymous"]["org_role"] == "Viewer"
    # Grafana lets a variable override its file only if the variable isn't empty.
    switch = "GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION"
    assert services()["grafana"]["environment"][switch] == ""
    chosen = services(GRAFANA_ADMIN_PASSWORD="chosen")["grafana"]["environment"]
    assert (chosen[switch], chosen["GF_SECURITY_ADMIN_PASSWORD"]) == ("false", "chosen")
