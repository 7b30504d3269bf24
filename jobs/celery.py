"""The Celery task. A message only wakes a worker; the queue is in the database, so a lost one is harmless."""

import logging
import os
import socket
from contextlib import suppress

from celery import Celery
from django import db
from django.conf import settings
from kombu.exceptions import OperationalError
from redis import Redis, RedisError

from jobs.leases import has_claimable_unit, run_next_unit

logger = logging.getLogger(__name__)

QUEUE = "tellwhy"

app = Celery("tellwhy", broker=settings.REDIS_URL)
app.conf.update(
    task_default_queue=QUEUE,
    task_ignore_result=True,
    worker_prefetch_multiplier=1,
    worker_hijack_root_logger=False,
    broker_connection_retry_on_startup=True,
    broker_connection_max_retries=None,
)


@app.task(name="jobs.celery.work")
def run_unit_task() -> None:
    """Run one work unit per message, so that a warm shutdown does not wait for a whole job."""
    try:
        db.close_old_connections()
        if run_next_unit() and has_claimable_unit():
            wake_worker()
    except (db.OperationalError, db.InterfaceError) as error:
        logger.warning("Waiting for the database: %s", error)


def wake_worker() -> bool:
    """Return False if Redis is unreachable. At most one message is queued, however long the workers are down."""
    try:
        with Redis.from_url(settings.REDIS_URL, socket_timeout=5) as redis:
            if not redis.llen(QUEUE):
                run_unit_task.apply_async()
    except (OperationalError, RedisError) as error:
        logger.warning("Waiting for Redis: %s", error)
        return False
    return True


def run_worker(process_count: int) -> None:
    name = f"{os.getpid()}@{socket.gethostname()}"
    app.worker_main(["worker", "-c", str(process_count), "-n", name, "--without-gossip", "--without-mingle"])


def ping_worker() -> bool:
    with suppress(OperationalError, RedisError):
        return bool(app.control.ping(timeout=5, limit=1, pattern=f"*@{socket.gethostname()}", matcher="glob"))
    return False
