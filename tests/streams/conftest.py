import json

import pytest

from loopback import kafka_broker


class Broker:
    """The mock gives each topic four partitions."""

    def __init__(self, producer, servers):
        self.producer, self.servers = producer, servers
        producer.list_topics("payments", timeout=60)

    def send(self, *values, key=None, partition=0):
        for value in values:
            encoded = value if value is None or isinstance(value, bytes) else json.dumps(value)
            self.producer.produce("payments", encoded, key, partition)
        assert not self.producer.flush(60)

    def setting(self, more=""):
        """The mock makes a group wait out its session at each rebalance, so that is short."""
        options = "{ session.timeout.ms = 3000, heartbeat.interval.ms = 300, fetch.wait.max.ms = 50 }"
        return f'kafka = {{ servers = "{self.servers}", topic = "payments", options = {options}{more} }}'


@pytest.fixture
def broker():
    with kafka_broker() as running:
        yield Broker(*running)
