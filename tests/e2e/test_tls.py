"""TLS. Every test here and elsewhere also fails if the log, at its most verbose, shows a token."""

import ssl
import subprocess

import pytest
from cryptography.x509 import DNSName, Version, load_pem_x509_certificate

from rig.certificates import Authority
from testbed.plans import move, plan


@pytest.fixture
def authority(rig):
    return Authority(rig.home, "ca")


def test_a_workflow_runs_over_mutual_tls(rig, authority):
    server = authority.server()
    server.verify_mode = ssl.CERT_REQUIRED
    server.load_verify_locations(authority.file)
    cloud = rig.cloud(server)
    rig.simulator()
    anonymous = rig.bridge(cloud, cloud_ca_file="ca.pem").start()
    anonymous.expect_log("no link to the cloud")
    anonymous.kill()
    assert cloud.attempts == []

    certificate, key = authority.issue("robot")
    key_lines = key.read_text().splitlines()[1:-1]
    for file in (authority.file, certificate, key):
        file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    bridge = rig.connected(
        cloud,
        cloud_ca_file="ca.pem",
        cloud_client_cert_file="robot.pem",
        cloud_client_key_file="robot.key",
    )
    cloud.command(plan("wf", move("거실")))
    cloud.expect(eventName="WORKFLOW_COMPLETED")
    assert not any(secret in line for secret in key_lines for line in bridge.log)


def test_another_authority_is_refused(rig, authority):
    cloud = rig.cloud(Authority(rig.home, "other").server())
    rig.bridge(cloud, cloud_ca_file="ca.pem").start().expect_log("UnknownIssuer")
    assert cloud.attempts == []


def test_the_systems_roots_do_not_trust_a_private_authority(rig, authority):
    cloud = rig.cloud(authority.server())
    rig.bridge(cloud).start().expect_log("UnknownIssuer")
    assert cloud.attempts == []


def test_another_name_is_refused(rig, authority):
    cloud = rig.cloud(authority.server(DNSName("cloud.example")))
    rig.bridge(cloud, cloud_ca_file="ca.pem").start().expect_log("not valid for name")
    assert cloud.attempts == []


def test_a_certificate_from_the_future_is_a_clock_problem_that_passes(rig, authority):
    cloud = rig.cloud(authority.server(starts_in_s=5))
    rig.bridge(cloud, cloud_ca_file="ca.pem").start().expect_log("clock is probably not set")
    cloud.expect(type="hello")


def test_a_key_of_another_certificate_stops_the_start(rig, authority):
    authority.issue("robot")
    authority.issue("other")
    files = {"cloud_client_cert_file": "robot.pem", "cloud_client_key_file": "other.key"}
    bridge = rig.bridge(rig.cloud(authority.server()), **files).start()
    assert bridge.process.wait() != 0
    assert "other.key: does not fit" in bridge.expect_log("bridge.toml: cloud.client_key_file")


def test_a_self_signed_certificate_is_explained(rig):
    make = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=127.0.0.1 -keyout k -out ca.pem"
    subprocess.run(make.split(), cwd=rig.home, check=True, capture_output=True)
    server = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    server.load_cert_chain(rig.home / "ca.pem", rig.home / "k")
    rig.bridge(rig.cloud(server), cloud_ca_file="ca.pem").start().expect_log("CA:FALSE")


def test_a_version_1_client_certificate_is_explained(rig):
    for command in (
        "req -x509 -newkey rsa:2048 -nodes -subj /CN=ca -keyout ca.k -out own-ca.pem",
        "req -newkey rsa:2048 -nodes -subj /CN=robot -keyout robot.key -out csr",
        "x509 -req -in csr -CA own-ca.pem -CAkey ca.k -out robot.pem",
    ):
        subprocess.run(["openssl", *command.split()], cwd=rig.home, check=True, capture_output=True)
    if load_pem_x509_certificate((rig.home / "robot.pem").read_bytes()).version != Version.v1:
        pytest.skip("this OpenSSL issues only version 3")
    files = {"cloud_client_cert_file": "robot.pem", "cloud_client_key_file": "robot.key"}
    bridge = rig.bridge(rig.cloud(Authority(rig.home, "ca").server()), **files).start()
    assert "robot.pem" in bridge.expect_log("version 1")
