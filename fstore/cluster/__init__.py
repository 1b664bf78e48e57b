"""Fitting and running a version on a Dask cluster."""

from fstore.cluster.applying import cluster_apply
from fstore.cluster.driver import on_cluster

__all__ = ["cluster_apply", "on_cluster"]
