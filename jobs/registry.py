"""Job handlers by name. The names are stored in the database, so renaming one needs a migration."""

from collections.abc import Callable
from typing import Any

from django.utils.module_loading import autodiscover_modules

type Handler = Callable[..., Any]

_handlers: dict[str, Handler] = {}


def register_handler[H: Handler](name: str) -> Callable[[H], H]:
    """Register `handler(progress, **arguments)` from an app's `job_handlers` module. Its argument names are stored too.

    A handler may run more than once, even concurrently, so it must be idempotent. It calls `progress(fraction)`
    periodically, which raises once the job is cancelled. A `ValueError` fails the job with its message; any other
    exception causes a retry.
    """

    def decorator(handler: H) -> H:
        if _handlers.setdefault(name, handler) is not handler:
            raise ValueError(f"The job handler {name!r} is already registered.")
        return handler

    return decorator


def get_handler(name: str) -> Handler:
    if name not in _handlers:
        autodiscover_modules("job_handlers")
    if name not in _handlers:
        raise ValueError(f"No job handler is registered as {name!r}.")
    return _handlers[name]
