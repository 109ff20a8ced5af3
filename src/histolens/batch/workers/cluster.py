"""The same jobs on a Dask cluster that shares a file system with this machine."""

import logging
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextlib import contextmanager

from cachetools.func import ttl_cache

from histolens.common.errors import HistoLensError
from histolens.desktop.add_ons import CLUSTER

_CONNECT_SECONDS = 10


@contextmanager
def connect(address: str) -> Iterator[tuple[Executor, Callable[[], int]]]:
    """An executor on the scheduler at `address`, and a count of its workers' threads.

    This only connects: it starts no cluster and listens on no port.
    """
    try:
        from distributed import Client
    except ImportError as error:
        raise HistoLensError(CLUSTER.advice) from error
    # Without an address, Client would start a cluster of its own.
    if not address.strip():
        raise HistoLensError("The scheduler's address is empty.")
    # Dask logs a lost connection with a traceback. The run reports it in a sentence.
    logging.getLogger("distributed.client").setLevel(logging.CRITICAL + 1)
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise HistoLensError(f"No Dask scheduler answers at {address}: {error}") from error

    @ttl_cache(ttl=1)
    def count_threads() -> int:
        try:
            # A question that is under way as the scheduler dies may never be answered.
            return sum(client.nthreads(callback_timeout=3 * _CONNECT_SECONDS).values())
        except Exception as error:
            raise HistoLensError(
                f"The scheduler at {address} is gone. Run it again to go on."
            ) from error

    with client:
        yield client.get_executor(pure=False), count_threads
