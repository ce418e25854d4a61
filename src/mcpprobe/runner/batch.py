"""Running many jobs at once, without crowding any one host."""

import asyncio
import heapq
import logging
import os
from collections import Counter, deque
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from urllib.parse import urlsplit

from mcpprobe.errors import DamagedEvidence, UnwritableEvidence, cause_of
from mcpprobe.evidence.redaction.redactor import without_any_secret
from mcpprobe.evidence.store.runs import NewerFormat
from mcpprobe.runner.jobs import Job
from mcpprobe.targets.target import is_loopback
from mcpprobe.wire.limits import HOST_SLOTS

logger = logging.getLogger(__name__)

_PROCESSES = ""  # servers that are started here share the processors as if they were one host
# Each look-up of a name holds a thread, and a dead domain's does so long after its job gave up.
# Threads are made only as they are needed.
_MOST_LOOKUPS = 1024


async def run_all(
    jobs: Sequence[Job],
    most: int,
    stop: asyncio.Event,
    work: Callable[[Job], Awaitable[None]],
    failed: Callable[[Job, str], None],
) -> None:
    """In their order, except that a job whose host is busy lets later ones pass.

    A job's error goes to `failed` and stops no other, unless it lies with the evidence: then the
    jobs under way are ended as interrupted, and the error is raised.
    """
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(_MOST_LOOKUPS))
    queues: dict[str, deque[tuple[int, Job]]] = {}
    for number, job in enumerate(jobs):
        queues.setdefault(_host(job), deque()).append((number, job))
    ready = [(queue[0][0], host) for host, queue in queues.items()]
    waiting: set[str] = set()
    used: Counter[str] = Counter()
    running: dict[asyncio.Task[None], Job] = {}
    fatal: BaseException | None = None
    while True:
        while ready and len(running) < most and not stop.is_set():
            _, host = heapq.heappop(ready)
            queue = queues[host]
            if used[host] + _share(queue[0][1]) > _capacity(queue[0][1]):
                waiting.add(host)
                continue
            _, job = queue.popleft()
            used[host] += _share(job)
            slots = _share(job) if job.url and most > 1 else job.options.concurrency
            slotted = replace(job, options=replace(job.options, slots=slots))
            running[asyncio.create_task(_attempt(slotted, work, failed))] = job
            if queue:
                heapq.heappush(ready, (queue[0][0], host))
        if not running:
            break
        finished, _ = await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
        for task in finished:
            job = running.pop(task)
            used[host := _host(job)] -= _share(job)
            if host in waiting:
                waiting.remove(host)
                heapq.heappush(ready, (queues[host][0][0], host))
            if fatal := fatal or task.exception():
                stop.set()
    if fatal:
        raise fatal


async def _attempt(
    job: Job, work: Callable[[Job], Awaitable[None]], failed: Callable[[Job, str], None]
) -> None:
    try:
        await work(job)
    except (UnwritableEvidence, DamagedEvidence, NewerFormat):
        raise
    except Exception as error:
        logger.debug("%s failed", job.name, exc_info=error)
        failed(job, without_any_secret(cause_of(error)))


def _host(job: Job) -> str:
    """On loopback, each port is another program's."""
    if job.url is None:
        return _PROCESSES
    url = urlsplit(job.url)
    host = (url.hostname or "").removesuffix(".")
    return f"loopback:{url.port}" if is_loopback(host) else host


def _capacity(job: Job) -> int:
    return job.options.concurrency if job.url else HOST_SLOTS


def _share(job: Job) -> int:
    """How many of its host's slots a job takes. A quick run's few requests can go in turn."""
    if job.url is None:
        return -(-HOST_SLOTS // (os.cpu_count() or 1))
    return 1 if job.options.quick and not job.entry.start else _capacity(job)
