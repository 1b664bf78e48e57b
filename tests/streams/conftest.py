import json

import pytest
from confluent_kafka import Producer


class Broker:
    """librdkafka's own mock, on loopback. It lives as long as its producer, and gives each topic four partitions."""

    def __init__(self):
        self.producer = Producer({"test.mock.num.brokers": 1, "enable.metrics.push": False, "log_level": 0})
        [broker] = self.producer.list_topics(timeout=60).brokers.values()
        self.servers = f"{broker.host}:{broker.port}"
        self.producer.list_topics("payments", timeout=60)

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
    running = Broker()
    yield running
    running.producer.close()
