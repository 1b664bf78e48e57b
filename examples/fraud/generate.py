"""Made-up card payments over 60 days. A stolen card is used in a burst, mostly at a few careless shops."""

from pathlib import Path

import numpy as np
import pandas as pd

START, END = pd.Timestamp("2025-01-01"), pd.Timestamp("2025-03-02")
COUNTRIES = ["DE", "FR", "NL", "ES"]
SHOPS, CARELESS_SHOPS = 300, 15


def generate(folder: Path, cards: int = 2000, seed: int = 0) -> None:
    """Write cards, payments and verdicts. A payment's verdict comes two to five days after it."""
    rng, seconds = np.random.default_rng(seed), int((END - START).total_seconds())
    home, usual = rng.choice(COUNTRIES, cards), rng.lognormal(3.2, 0.6, cards)

    def spending(card: np.ndarray, second: np.ndarray, is_fraud: bool) -> pd.DataFrame:
        size = len(card)
        is_careless, is_abroad = rng.random((2, size)) < ([[0.6], [0.4]] if is_fraud else [[0], [0.1]])
        columns = {
            "card": card,
            "shop": rng.integers(np.where(is_careless, CARELESS_SHOPS, SHOPS)),
            "paid_at": START + pd.to_timedelta(second, "s"),
            "amount": (usual[card] * rng.lognormal(0.6 if is_fraud else 0, 0.7, size)).round(2) + 0.5,
            "country": np.where(is_abroad, rng.choice(COUNTRIES, size), home[card]),
        }
        return pd.DataFrame({**columns, "is_fraud": is_fraud})

    honest = spending(rng.integers(cards, size=50 * cards), rng.integers(seconds, size=50 * cards), False)
    stolen, stolen_at = rng.integers(cards, size=cards // 5), rng.integers(seconds - 3600, size=cards // 5)
    bursts = rng.integers(1, 7, len(stolen))
    fraud = spending(stolen.repeat(bursts), stolen_at.repeat(bursts) + rng.integers(3600, size=bursts.sum()), True)
    payments = pd.concat([honest, fraud]).sort_values("paid_at", ignore_index=True).reset_index(names="id")
    waits = pd.to_timedelta(rng.integers(2 * 24, 5 * 24, len(payments)), "h")

    folder.mkdir(exist_ok=True)
    payments.drop(columns="is_fraud").to_parquet(folder / "payments.parquet")
    verdicts = payments[["id", "shop", "paid_at", "is_fraud"]].assign(decided_at=payments.paid_at + waits)
    verdicts.to_parquet(folder / "verdicts.parquet")
    details = {"tier": rng.choice(["basic", "gold", "business"], cards), "home_country": home}
    limits = (usual * 40).round(-2) + 500
    pd.DataFrame({"card": range(cards), **details, "credit_limit": limits}).to_parquet(folder / "cards.parquet")
