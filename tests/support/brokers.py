"""Real Kafka and Pulsar brokers on loopback, from their jars in Maven Central."""

import socket
import subprocess
import tempfile
import time
import uuid
from base64 import urlsafe_b64encode
from contextlib import contextmanager
from pathlib import Path

import pytest
import urllib3

from tests.support.maven import class_path
from tests.support.services import START_SECONDS, free_ports

KAFKA_VERSION, PULSAR_VERSION = "4.2.2", "4.2.4"
KAFKA = f"""<dependencies><dependency>
  <groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId>
  <version>{KAFKA_VERSION}</version>
</dependency></dependencies>"""
# Pulsar runs only with the versions that its parent fixes. It needs no etcd here.
PULSAR = f"""<dependencyManagement><dependencies><dependency>
  <groupId>org.apache.pulsar</groupId><artifactId>pulsar</artifactId>
  <version>{PULSAR_VERSION}</version><type>pom</type><scope>import</scope>
</dependency></dependencies></dependencyManagement>
<dependencies><dependency>
  <groupId>org.apache.pulsar</groupId><artifactId>pulsar-broker</artifactId>
  <version>{PULSAR_VERSION}</version>
  <exclusions><exclusion>
    <groupId>org.apache.pulsar</groupId><artifactId>jetcd-core-shaded</artifactId>
  </exclusion></exclusions>
</dependency></dependencies>"""
JAVA = ["java", "-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]
JAVA += ["-Djava.net.preferIPv4Stack=true"]


class Broker:
    def __init__(self, command, folder, address, is_ready):
        self.command, self.folder, self.address, self.is_ready = command, folder, address, is_ready

    def start(self):
        log = self.folder / "output.log"
        with log.open("wb") as output:
            self.process = subprocess.Popen(
                self.command, cwd=self.folder, stdout=output, stderr=output
            )
        deadline = time.monotonic() + START_SECONDS
        while not self.is_ready():
            assert self.process.poll() is None, log.read_text(errors="replace")[-4000:]
            assert time.monotonic() < deadline
            time.sleep(0.2)

    def kill(self):
        self.process.kill()
        self.process.wait()

    @contextmanager
    def running(self):
        try:
            self.start()
            yield self
        finally:
            self.kill()


def write_properties(path, values):
    path.write_text("".join(f"{key}={value}\n" for key, value in values.items()))
    return path


@pytest.fixture(scope="module")
def kafka():
    java, (port, controller) = (
        [*JAVA, "-cp", class_path(f"kafka-{KAFKA_VERSION}", KAFKA)],
        free_ports(2),
    )

    def is_ready():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with tempfile.TemporaryDirectory(prefix="opsql-kafka-") as name:
        settings = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@127.0.0.1:{controller}",
            "listeners": f"PLAINTEXT://127.0.0.1:{port},CONTROLLER://127.0.0.1:{controller}",
            "controller.listener.names": "CONTROLLER",
            "log.dirs": f"{name}/data",
            "log.cleaner.dedupe.buffer.size": 2**22,
            "auto.create.topics.enable": "false",
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
            "group.initial.rebalance.delay.ms": 0,
            "broker.session.timeout.ms": 4000,
            "broker.heartbeat.interval.ms": 500,
        }
        config = write_properties(Path(name, "server.properties"), settings)
        cluster = urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
        prepare = ["kafka.tools.StorageTool", "format", f"--cluster-id={cluster}", "-c", config]
        subprocess.run([*java, *prepare], check=True, capture_output=True)
        command = [*java, "kafka.Kafka", config]
        with Broker(command, Path(name), f"127.0.0.1:{port}", is_ready).running() as broker:
            yield broker


@pytest.fixture(scope="module")
def pulsar_broker():
    port, web, bookie = free_ports(3)
    admin = f"http://127.0.0.1:{web}/admin/v2"

    def is_ready():
        try:
            reply = urllib3.request("GET", f"{admin}/namespaces/public/default", retries=False)
        except urllib3.exceptions.HTTPError:
            return False
        return reply.status == 200

    with tempfile.TemporaryDirectory(prefix="opsql-pulsar-") as name:
        settings = {
            "clusterName": "standalone",
            "bindAddress": "127.0.0.1",
            "advertisedAddress": "127.0.0.1",
            "listeningInterface": "lo",
            "brokerServicePort": port,
            "webServicePort": web,
            "managedLedgerDefaultEnsembleSize": 1,
            "managedLedgerDefaultWriteQuorum": 1,
            "managedLedgerDefaultAckQuorum": 1,
            "brokerDeduplicationEnabled": "true",
            "loadBalancerEnabled": "false",
            "systemTopicEnabled": "false",
            "topicLevelPoliciesEnabled": "false",
            "journalPreAllocSizeMB": 1,
        }
        opened = ("base/java.io", "base/java.nio", "base/sun.nio.ch", "base/sun.net")
        command = [*JAVA, *(f"--add-opens=java.{package}=ALL-UNNAMED" for package in opened)]
        command += [
            "-cp",
            class_path(f"pulsar-{PULSAR_VERSION}", PULSAR),
            "org.apache.pulsar.PulsarStandaloneStarter",
        ]
        command += ["--config", write_properties(Path(name, "standalone.conf"), settings)]
        command += ["--no-functions-worker", "--no-stream-storage", f"--bookkeeper-port={bookie}"]
        broker = Broker(command, Path(name), f"pulsar://127.0.0.1:{port}", is_ready)
        broker.admin = admin
        with broker.running():
            yield broker
