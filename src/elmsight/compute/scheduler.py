"""Distribute batches over the workers of a Dask scheduler."""

from collections.abc import Callable, Iterator, Sequence

from elmsight.compute.thread_pool import Item, Result
from elmsight.extras import require_extra


def map_on_cluster(
    function: Callable[[Item], Result], batches: Sequence[Item], address: str
) -> Iterator[Result]:
    """Yield ``function(batch)`` in order from the cluster at `address`."""
    with require_extra("cluster", f"scheduler={address!r}"):
        from distributed import Client
    try:
        client = Client(address, timeout=10, set_as_default=False)
    except OSError as error:
        raise OSError(f"No Dask scheduler answers at {address}; check the address.") from error
    with client:
        # Each worker receives `function`, and the model in it, once. A task's result, unlike
        # scattered data, is recomputed if its worker dies.
        remote_function = client.submit(lambda: function, pure=False)
        futures = [
            client.submit(lambda call, batch=batch: call(batch), remote_function, pure=False)
            for batch in batches[::-1]
        ]
        while futures:
            yield futures.pop().result()
