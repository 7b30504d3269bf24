"""Let code that blocks inside a job handler notice a cancellation. This module does not need Django."""

import threading
from contextvars import ContextVar

# Set while a handler runs.
current_stop_event: ContextVar[threading.Event | None] = ContextVar("current_stop_event", default=None)


class LeaseLost(BaseException):
    """The job has ended, or another process has claimed the work unit."""


def raise_if_cancelled() -> None:
    """Raise `LeaseLost` if the current work unit must stop. Outside a job, do nothing."""
    stop_event = current_stop_event.get()
    if stop_event and stop_event.is_set():
        raise LeaseLost
