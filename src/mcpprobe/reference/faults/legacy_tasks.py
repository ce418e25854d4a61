"""Faults in the Tasks of 2025-11-25."""

from dataclasses import replace

from mcpprobe.reference.faults.kit import fault
from mcpprobe.reference.server import Parts, Server


@fault("tasks.get-method", on="legacy-tasks")
class HasNoTasks(Server):
    def __init__(self, parts: Parts) -> None:
        super().__init__(Parts(replace(parts.profile, tasks=False)))
