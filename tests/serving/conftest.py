import subprocess
import sys
import uuid
from contextlib import contextmanager

import httpx
import pytest
from fastapi.testclient import TestClient

from fstore.serving.app import create_app

SHOP = {
    "fstore.toml": '[sources]\nspending = "spending.csv"\norders = "orders.csv"\n',
    "spending.csv": "customer,at,spent\n1,2024-01-01,10\n1,2024-02-01,30\n2,2024-02-01,50\n3,2020-01-01,70\n",
    "orders.csv": "customer,placed,amount,color,returned\n1,2024-02-02,5,red,0\n2,2024-02-03,15,blue,1\n"
    "3,2024-02-04,10,red,0\n9,2024-02-05,25,,1\n",
    "sql/shop.sql": """
-- @entity customer
-- @timestamp at
-- @ttl 90 days
CREATE VIEW customers AS SELECT customer, "at", fe_minmax(spent) FROM spending;

-- @label returned
CREATE VIEW risks AS
SELECT returned, fe_scale(amount), fe_impute(spent), fe_onehot(color)
FROM fe_history(orders, customers, as_of := placed)
WHERE amount > 0;
""",
}


@pytest.fixture(params=["sqlite", "redis"])
def online_settings(request):
    """Text for fstore.toml that chooses each online store in turn."""
    if request.param == "sqlite":
        return ""
    return f'[online]\nurl = "{request.getfixturevalue("redis_url")}"\nprefix = "{uuid.uuid4().hex}"\n'


@pytest.fixture
def client(shop):
    with TestClient(create_app(shop._session), "http://127.0.0.1") as opened:
        yield opened


@pytest.fixture
def shop_files():
    return dict(SHOP)


@pytest.fixture
def server():
    """Run `fstore serve` on a folder, in a process of its own: `with server(folder) as client`."""

    @contextmanager
    def serve(folder):
        command = [sys.executable, "-m", "fstore", "-p", folder, "serve", "--port", "0"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            try:
                url = process.stderr.readline().split()[-1]
                with httpx.Client(base_url=url, timeout=60, trust_env=False) as client:
                    yield client
            finally:
                process.terminate()

    return serve
