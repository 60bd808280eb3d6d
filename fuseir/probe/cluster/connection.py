"""All that a client asks of Dask. No call waits, so that a cluster which has stopped can't hold up Ctrl-C."""

import asyncio
import contextlib
import logging
import pickle
import re
import threading
import uuid
import warnings
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from typing import Any
from urllib.parse import urlsplit

from fuseir.diagnostics import FuseirError

_CONNECT_SECONDS = 3
_LIBRARIES = ("dask", "distributed", "tornado", "asyncio")
_EXAMPLE = "as in tcp://10.0.0.1:8786"


class Connection:
    """A Dask client. `choice` may hold the `workers` and the `resources` to which its user keeps it."""

    def __init__(self, client: Any, choice: Mapping[str, Any] | None = None) -> None:
        if client.asynchronous:
            raise FuseirError("bad-executor", "the Dask client must not be asynchronous")
        if client.status != "running":
            raise FuseirError("bad-executor", f"the Dask client takes no jobs: it is {client.status}")
        self._client, self.address = client, client.scheduler.address
        names = (choice or {}).get("workers")
        self._names = {names} if isinstance(names, str | int) else set(names or ())
        self._resources = (choice or {}).get("resources") or {}

    @property
    def is_open(self) -> bool:
        return bool(self._client.status == "running")

    def workers(self) -> Future[dict[str, dict[str, Any]]]:
        """The scheduler's facts about each worker, by address."""

        async def ask() -> dict[str, dict[str, Any]]:
            found = (await self._client.scheduler.identity(n_workers=-1))["workers"]
            return {address: facts for address, facts in found.items() if self._is_chosen(address, facts)}

        return self._started(ask())

    def _is_chosen(self, address: str, facts: dict[str, Any]) -> bool:
        names = {address, address.partition("://")[2], facts["name"], facts["host"]}
        has_enough = all(facts["resources"].get(name, 0) >= amount for name, amount in self._resources.items())
        return has_enough and (not self._names or bool(self._names & names))

    def send(self, sealed: bytes, address: str) -> Future[bytes]:
        """Make a sealed call on one worker. Cancelling the future cancels the task."""

        async def call() -> bytes:
            # With a key of its own, Dask never takes a repeated run for one that it has done.
            key = f"fuseir-{uuid.uuid4().hex}"
            task = self._client.submit(pickle.loads, sealed, key=key, workers=[address], resources=self._resources)
            try:
                return bytes(await task)
            finally:
                task.release()

        return self._started(call())

    def _started(self, coroutine: Any) -> Future[Any]:
        try:
            return asyncio.run_coroutine_threadsafe(coroutine, self._client.loop.asyncio_loop)
        except (RuntimeError, AttributeError):
            coroutine.close()
            raise self.lost() from None

    def lost(self, how: str = "has gone") -> FuseirError:
        return FuseirError(
            "scheduler-lost", f"the scheduler at {self.address} {how}. A search keeps its results so far"
        )


@contextlib.contextmanager
def connected(address: str) -> Iterator[Connection]:
    """A connection for the command line. Dask says nothing from here on, since its errors are reported as ours."""
    _require_address(address)
    try:
        import distributed
    except ImportError as failure:
        message = f"--scheduler needs the extra `dask`: pip install 'fuseir[dask]' ({failure})"
        raise FuseirError("no-dask", message) from None
    warnings.filterwarnings("ignore", module="|".join(_LIBRARIES))
    for name in (*_LIBRARIES, *logging.root.manager.loggerDict):
        if name.partition(".")[0] in _LIBRARIES:
            logger = logging.getLogger(name)
            logger.handlers, logger.propagate = [logging.NullHandler()], False
    try:
        security = distributed.Security()
        if address.startswith("tls://") and not (security.tls_ca_file and security.tls_client_cert):
            raise ValueError("set distributed.comm.tls.ca-file and .client.cert in Dask's configuration")
        settings = {"timeout": _CONNECT_SECONDS, "set_as_default": False, "security": security}
        client = _in_time(lambda: distributed.Client(address, **settings))
    # Dask raises many kinds, by the protocol and the step.
    except Exception as failure:
        raise FuseirError("no-scheduler", f"cannot reach a scheduler at {address}: {_cause(failure)}") from None
    try:
        yield Connection(client)
    finally:
        with contextlib.suppress(Exception):
            client.close(timeout=1)


def _in_time(connect: Callable[[], Any]) -> Any:
    """Dask's own limit does not cover a port that accepts the connection and then says nothing."""
    client: Future[Any] = Future()

    def attempt() -> None:
        try:
            client.set_result(connect())
        except Exception as failure:
            client.set_exception(failure)

    threading.Thread(target=attempt, daemon=True).start()
    return client.result(2 * _CONNECT_SECONDS)


def _require_address(address: str) -> None:
    with contextlib.suppress(ValueError):
        parts = urlsplit(address if "://" in address else f"tcp://{address}")
        if parts.scheme in ("http", "https"):
            raise FuseirError("bad-usage", f"{address} is a web page: give the scheduler's own address, {_EXAMPLE}")
        if parts.hostname and parts.port and not parts.path and address.split() == [address]:
            return
    raise FuseirError("bad-usage", f"--scheduler takes a host and a port, {_EXAMPLE}, and not {address!r}")


def _cause(failure: BaseException) -> str:
    while failure.__cause__:
        failure = failure.__cause__
    text = str(failure)
    if "Worker.identity" in text:
        return "that is the address of a worker"
    if "refused" in text:
        return "nothing listens there"
    if isinstance(failure, asyncio.TimeoutError | asyncio.CancelledError) or not text:
        return "it does not answer"
    if re.search("Stream is closed|reset by peer|Broken pipe|EOF occurred|_ALERT_", text):
        return "it closed the connection. Is it a scheduler, and do both sides use TLS, with the same authority?"
    return text
