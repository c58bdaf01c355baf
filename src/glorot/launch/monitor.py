"""Show the progress of a running sweep, and the status of an incomplete one."""

import contextvars
import logging
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager

from glorot.launch.planning import Plan, Task
from glorot.launch.status import StatusStore, TaskState, TaskStatus
from glorot.utils.console import ProgressView

logger = logging.getLogger(__name__)
POLL_INTERVAL_SECONDS = 0.5
STOPPED_STATE_NAMES = {TaskState.RUNNING: "interrupted", TaskState.WAITING: "not started"}


@contextmanager
def monitor_tasks(tasks: list[Task], store: StatusStore) -> Iterator[None]:
    """Show one progress bar for all tasks, and log each as it ends, from a background thread."""
    stop_event = threading.Event()
    # The copied context carries `suppress_output` over to the thread.
    arguments = _poll_statuses, tasks, store, stop_event
    thread = threading.Thread(target=contextvars.copy_context().run, args=arguments, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop_event.set()
        thread.join()


def _poll_statuses(tasks: list[Task], store: StatusStore, stop_event: threading.Event) -> None:
    statuses = [TaskStatus()] * len(tasks)
    offsets = [task.config.pretraining_update_count for task in tasks]
    totals = [
        offset + task.config.update_count for task, offset in zip(tasks, offsets, strict=True)
    ]
    completed = [
        offset + task.start_update if task.start_update else 0
        for task, offset in zip(tasks, offsets, strict=True)
    ]
    is_stopped = False
    with closing(ProgressView()) as view:
        while not is_stopped:
            is_stopped = stop_event.wait(POLL_INTERVAL_SECONDS)
            active_indices = sorted(i for i in store.list_started() if not statuses[i].has_ended)
            for index in active_indices:
                status = statuses[index] = store.read(index)
                completed[index] = max(completed[index], status.completed_updates)
                if status.has_ended:
                    completed[index] = totals[index]
                    prefix = "" if status.has_result else "FAILED: "
                    logger.info(f"{tasks[index].config.label}: {prefix}{status.message}")
            if active_indices:
                counts = Counter(status.state for status in statuses)
                note = ", ".join(f"{count} {state}" for state, count in counts.items())
                view.show(sum(completed), sum(totals), note)


def format_status_table(plan: Plan, statuses: list[TaskStatus]) -> str:
    """Return one line per run of a sweep that has stopped, given the status of each task."""
    rows = [
        (run.config.label, "finished", "before this sweep") for run in plan.finished_runs.values()
    ]
    rows += [
        (task.config.label, STOPPED_STATE_NAMES.get(status.state, status.state), status.message)
        for task, status in zip(plan.tasks, statuses, strict=True)
    ]
    width = max(len(label) for label, _, _ in rows)
    lines = [f"  {label:{width}}  {state:11}  {message}" for label, state, message in rows]
    return "\n".join(["", "Status:", *lines])
