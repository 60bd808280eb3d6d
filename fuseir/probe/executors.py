"""Tells the kinds of executor apart, without importing Dask for those that are not Dask's."""

from __future__ import annotations

import sys
from collections.abc import Callable
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

from fuseir.diagnostics import Diagnostic

if TYPE_CHECKING:
    from fuseir.probe.cluster.dispatch import Cluster


def is_local(executor: Executor | None) -> bool:
    """Whether it uses this machine. The workers of another kind may have what this one lacks."""
    return executor is None or isinstance(executor, ThreadPoolExecutor | ProcessPoolExecutor)


def cluster_of(executor: Any, tell: Callable[[Diagnostic], None] = lambda found: None) -> Cluster | None:
    """The cluster that an executor is, or that a Dask client or a client's executor leads to."""
    if executor is None or not sys.modules.get("distributed"):
        return None
    from distributed import Client
    from distributed.cfexecutor import ClientExecutor

    from fuseir.probe.cluster.connection import Connection
    from fuseir.probe.cluster.dispatch import Cluster

    if isinstance(executor, ClientExecutor):
        return Cluster(Connection(executor._client, executor._kwargs), tell)
    if isinstance(executor, Client):
        return Cluster(Connection(executor), tell)
    return executor if isinstance(executor, Cluster) else None
