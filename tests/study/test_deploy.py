"""The deployment files open no port to others, and hold no secret."""

import re
from pathlib import Path

from ruamel.yaml import YAML

DEPLOY = Path(__file__).parents[2] / "infra/deploy"


def test_compose_publishes_on_loopback_only_and_takes_every_secret_from_the_user():
    services = YAML(typ="safe").load(DEPLOY / "compose.yaml")["services"].values()
    assert [port.rsplit(":", 2)[0] for each in services for port in each.get("ports", ())] == ["127.0.0.1"] * 3
    secrets = [v for each in services for k, v in each["environment"].items() if re.search("KEY|TOKEN|PASSWORD", k)]
    assert secrets and all(re.fullmatch(r"\$\{\w+:\?.*\}", each) for each in secrets)


def test_the_rayjob_asks_for_a_token_and_pins_the_tested_ray():
    cluster = YAML(typ="safe").load(DEPLOY / "rayjob.yaml")["spec"]["rayClusterSpec"]
    assert (cluster["authOptions"]["mode"], cluster["headGroupSpec"]["serviceType"]) == ("token", "ClusterIP")
    assert f"\nray=={cluster['rayVersion']}\n" in (DEPLOY.parents[1] / "constraints.txt").read_text()
