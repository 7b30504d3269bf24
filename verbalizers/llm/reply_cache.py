"""Cache each reply of a language model in a file that is keyed by its request, so that none is paid for twice.

Commands, jobs and Python calls share the cache, which needs no database.
"""

import json
import os
import re
from collections.abc import Callable
from hashlib import sha256
from pathlib import Path
from typing import Any

from filelock import FileLock

from corpus.io.atomic_files import replace_file_atomically
from corpus.io.values import sanitize_for_storage
from corpus.paths import get_data_directory
from verbalizers.llm.replies import Reply, build_reply

UNSTORABLE_PATTERN = re.compile("[\0\ud800-\udfff]")  # PostgreSQL or UTF-8 cannot store these.


def get_cache_path(endpoint: str, request: dict[str, Any]) -> Path:
    digest = sha256(json.dumps([endpoint, request], sort_keys=True).encode()).hexdigest()
    return get_data_directory() / "replies" / digest[:2] / f"{digest}.json"


def get_cached_reply(endpoint: str, request: dict[str, Any]) -> Reply | None:
    """The cached reply, if it is usable. An empty, refused or truncated one is on disk too, but is a cache miss."""
    path = get_cache_path(endpoint, request)
    if not path.exists():
        return None
    reply = build_reply(json.loads(path.read_bytes())["reply"], request)
    return None if reply.failure_reason else reply


def get_or_fetch_reply(
    endpoint: str, request: dict[str, Any], send_request: Callable[[dict[str, Any]], dict[str, Any]]
) -> Reply:
    """The cached reply, or else a new one, which is flushed to disk before it is returned."""
    if reply := get_cached_reply(endpoint, request):
        return reply
    path = get_cache_path(endpoint, request)
    for directory in reversed(path.parents[:2]):
        directory.mkdir(mode=0o700, exist_ok=True)
    # The lock keeps other threads and processes from sending the same request.
    with FileLock(path.with_suffix(".lock")):
        if reply := get_cached_reply(endpoint, request):
            return reply
        raw = sanitize_for_storage(send_request(request), lambda text: UNSTORABLE_PATTERN.sub("", text))
        with replace_file_atomically(path) as temporary_path, temporary_path.open("w", encoding="utf-8") as file:
            json.dump({"endpoint": endpoint, "request": request, "reply": raw}, file)
            file.flush()
            os.fsync(file.fileno())
    return build_reply(raw, request)
