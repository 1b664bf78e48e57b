"""Running a stored version on a Dask cluster."""

from fstore.cluster.driver import cluster_apply, cluster_writer

__all__ = ["cluster_apply", "cluster_writer"]
