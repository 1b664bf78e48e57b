"""Pushed rows: checking them, storing them, and bringing the online store up to date with them."""
