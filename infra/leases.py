"""Who is using a store right now. A lease is a file that its holder keeps fresh."""

import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from infra.errors import SetupError
from infra.store import Store

RENEWAL_SECONDS, EXPIRY_SECONDS = 15, 120


@contextmanager
def lease(store: Store, kind: str, holder: str) -> Iterator[str]:
    """Gives its path."""
    path, is_over = f"leases/{kind}/{uuid.uuid4().hex}.json", threading.Event()

    def renew() -> None:
        store.write_json(path, {"holder": holder, "renewed": time.time()})

    def keep_fresh() -> None:
        while not is_over.wait(RENEWAL_SECONDS):
            with suppress(SetupError):
                renew()

    renew()
    (keeper := threading.Thread(target=keep_fresh, daemon=True)).start()
    try:
        yield path
    finally:
        is_over.set()
        keeper.join(RENEWAL_SECONDS)
        if not keeper.is_alive():  # else the store is down, and the lease will expire
            with suppress(SetupError):
                store.delete(path)


def holders(store: Store, kind: str) -> list[str]:
    leases = filter(None, map(store.read_json, store.list(f"leases/{kind}")))
    return [each["holder"] for each in leases if time.time() < each["renewed"] + EXPIRY_SECONDS]
