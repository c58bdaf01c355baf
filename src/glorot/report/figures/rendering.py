"""Draw the figures and write their files."""

import base64
import multiprocessing
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import starmap
from pathlib import Path

import joblib

from glorot.plots import style
from glorot.report.figures.catalog import FigureSpec
from glorot.report.run_index import MissingRunsError, NotApplicableError, RunIndex

MAX_WORKER_COUNT = 4


@dataclass(frozen=True)
class RenderedFigure:
    spec: FigureSpec
    png_base64: str = ""  # empty if it was not drawn
    missing_command: str | None = None  # trains the runs that it lacks


# The arguments of `render_figures`, which a forked worker inherits without pickling.
_worker_tasks: list[tuple[FigureSpec, RunIndex, Path]] = []


@contextmanager
def render_figures(
    specs: Sequence[FigureSpec], index: RunIndex, directory: Path
) -> Iterator[Iterator[RenderedFigure]]:
    """Start writing each figure to `directory`, and yield an iterator over the results, in order.

    On Linux, forked processes draw while the caller continues. A spawned process would take as
    long to start as it saves, so other systems draw during the iteration.
    """
    tasks = [(spec, index, directory) for spec in specs]
    worker_count = min(joblib.cpu_count(), MAX_WORKER_COUNT, len(tasks))
    if sys.platform != "linux" or worker_count < 2:
        yield starmap(_render_figure, tasks)
        return
    with multiprocessing.get_context("fork").Pool(worker_count, _start_worker, [tasks]) as pool:
        yield pool.imap(_run_task, range(len(tasks)))


def _start_worker(tasks: list[tuple[FigureSpec, RunIndex, Path]]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # on Ctrl-C, the parent terminates the pool
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    _worker_tasks.extend(tasks)


def _run_task(task_index: int) -> RenderedFigure:
    return _render_figure(*_worker_tasks[task_index])


@style.use_style()
def _render_figure(spec: FigureSpec, index: RunIndex, directory: Path) -> RenderedFigure:
    """Write a figure as PNG and PDF, or delete an earlier report's files if it doesn't apply."""
    paths = [directory / f"{spec.name}.{suffix}" for suffix in ("png", "pdf")]
    try:
        figure = spec.plot(index)
    except NotApplicableError as error:
        for path in paths:
            path.unlink(missing_ok=True)
        command = error.command if isinstance(error, MissingRunsError) else None
        return RenderedFigure(spec, missing_command=command)
    style.save_figure(figure, *paths)
    return RenderedFigure(spec, base64.b64encode(paths[0].read_bytes()).decode())
