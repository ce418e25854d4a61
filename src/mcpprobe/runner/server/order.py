"""The order of one revision's probes, and which of them run side by side."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from mcpprobe.probes.basic.jsonrpc import unknown_method
from mcpprobe.probes.kit.connection import Stage, Step
from mcpprobe.probes.kit.registry import Probe
from mcpprobe.spec.terms import Level

_SECOND_CLIENT = (Stage.HANDSHAKE, Stage.CAPABLE, Stage.AS_HOSTS, Stage.ENDING)
_DISRUPTING = (Stage.UNUSUAL, Stage.CANCELLING, Stage.DISRUPTIVE)


class ProbeTask(NamedTuple):
    """A probe, or a step on a rule's behalf."""

    probe: Probe
    step: Step[Any] | None = None

    @property
    def stage(self) -> Stage:
        return (self.step or self.probe).stage

    @property
    def disrupts(self) -> bool:
        return self.stage in _DISRUPTING


class Round(NamedTuple):
    """Each chain runs in order, beside the others and beside the workers that share the pool."""

    chains: Iterable[list[ProbeTask]] = ()
    pool: Iterable[ProbeTask] = ()
    workers: int = 0


def of(tasks: list[ProbeTask], *stages: Stage) -> list[ProbeTask]:
    return [task for stage in stages for task in tasks if task.stage is stage]


def on_one_connection(tasks: list[ProbeTask]) -> Iterator[Round]:
    """New connections come last, as they end the main one."""
    yield Round([of(tasks, *Stage)])


def in_turn(tasks: list[ProbeTask], workers: int) -> Iterator[Round]:
    yield Round(pool=of(tasks, Stage.CHECKUP, Stage.ORDINARY), workers=workers)
    yield Round([of(tasks, Stage.SOLO, *_SECOND_CLIENT, Stage.SEPARATE)])
    yield Round([of(tasks, *_DISRUPTING)])


def side_by_side(
    tasks: list[ProbeTask], slots: int, is_sturdy: Callable[[], bool], is_far: Callable[[], bool]
) -> Iterator[Round]:
    """A worker that waits for a shared step sends nothing, so there are more than `slots`."""
    separate = of(tasks, Stage.SEPARATE)
    second_client = of(tasks, *_SECOND_CLIENT) + [t for t in separate if t.probe.needs]
    pool = [t for t in separate if not t.probe.needs] + of(tasks, Stage.CHECKUP, Stage.ORDINARY)
    yield Round([of(tasks, Stage.SOLO), second_client], sorted(pool, key=_weight), 2 * slots)
    yield Round([[task for task in tasks if task.step is unknown_method]])
    yield Round(pool=of(tasks, Stage.UNUSUAL), workers=3 * slots if is_sturdy() else 1)
    yield Round([of(tasks, Stage.CANCELLING)])
    workers = 2 * slots if is_sturdy() and is_far() else 1
    yield Round(pool=of(tasks, Stage.DISRUPTIVE), workers=workers)


def _weight(task: ProbeTask) -> tuple[bool, bool, bool, int]:
    """The weightiest sorts first, and then what takes the most round trips."""
    probe, is_long = task.probe, task.stage is Stage.SEPARATE
    return not probe.quick, not probe.exposes, not is_long, list(Level).index(probe.level)
