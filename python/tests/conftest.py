import os
import sys

import boto3
import pytest
from cfnlint.decode import cfn_yaml
from rig import ROOT, free_port, listens, running, until

from a1_cloud.aws import DynamoStore


@pytest.fixture
def dynamo(monkeypatch, tmp_path):
    """The template's table, in moto."""
    port = free_port()
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in {
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "NO_PROXY": "127.0.0.1,localhost",
    }.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(boto3, "DEFAULT_SESSION", None)
    server = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)]
    with open(tmp_path / "moto.log", "w") as log, running(server, stderr=log):
        until(lambda: listens(port), "moto")
        table = cfn_yaml.load(ROOT / "python/deploy/template.yaml")["Resources"]["Table"]
        shape = {k: v for k, v in table["Properties"].items() if k != "TimeToLiveSpecification"}
        boto3.client("dynamodb").create_table(TableName="robots", **shape)
        yield DynamoStore("robots")
