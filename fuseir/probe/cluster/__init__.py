"""Probes on a Dask cluster. Only `connection` and a worker import Dask, and only once they are used."""
