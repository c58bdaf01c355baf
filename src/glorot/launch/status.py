"""Task status files: workers write them and the parent reads them, on a cluster's disk too."""

import json
from contextlib import suppress
from dataclasses import asdict, dataclass
from enum import StrEnum
from pathlib import Path


class TaskState(StrEnum):
    WAITING = "waiting"
    RUNNING = "running"
    FINISHED = "finished"
    DIVERGED = "diverged"
    FAILED = "failed"


@dataclass(frozen=True)
class TaskStatus:
    """A task's state, its completed updates (pre-training included) and a message for the user."""

    state: TaskState = TaskState.WAITING
    completed_updates: int = 0
    message: str = ""

    @property
    def has_ended(self) -> bool:
        return self.state not in (TaskState.WAITING, TaskState.RUNNING)

    @property
    def has_result(self) -> bool:
        return self.state in (TaskState.FINISHED, TaskState.DIVERGED)


@dataclass(frozen=True)
class StatusStore:
    """A directory with one file per started task. An ended task's file has another suffix."""

    directory: Path

    def write(self, index: int, status: TaskStatus) -> None:
        """Replace a task's status atomically. A full disk is left for the run to report."""
        with suppress(OSError):
            temporary_path = self.directory / f"{index}.partial"
            temporary_path.write_text(json.dumps(asdict(status)))
            temporary_path.replace(self._get_path(index, status.has_ended))

    def read(self, index: int) -> TaskStatus:
        """Return a task's latest status."""
        for has_ended in (True, False):
            with suppress(FileNotFoundError):
                values = json.loads(self._get_path(index, has_ended).read_text())
                return TaskStatus(**values | {"state": TaskState(values["state"])})
        return TaskStatus()

    def list_started(self) -> set[int]:
        """Return the indices of the tasks that have a status."""
        return {int(path.stem) for path in self.directory.iterdir() if path.stem.isdigit()}

    def count_ended(self) -> int:
        return sum(1 for _ in self.directory.glob("*.ended"))

    def _get_path(self, index: int, has_ended: bool) -> Path:
        return self.directory / f"{index}.{'ended' if has_ended else 'running'}"
