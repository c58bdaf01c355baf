"""Console output: the log handler of commands and API calls, and the progress display."""

import logging
import sys
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from statistics import median
from typing import Never

from tqdm import tqdm

logger = logging.getLogger(__name__)
LOG_INTERVAL_SECONDS = 15
MIN_ETA_SAMPLE_COUNT = 20
_is_suppressed = ContextVar("is_suppressed", default=False)


class _ConsoleHandler(logging.Handler):
    """Writes to stdout without breaking a progress bar. Unencodable characters are escaped."""

    def emit(self, record: logging.LogRecord) -> None:
        if not _is_suppressed.get():
            encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
            tqdm.write(self.format(record).encode(encoding, "backslashreplace").decode(encoding))
            sys.stdout.flush()


_handler = _ConsoleHandler()


@contextmanager
def log_to_console() -> Iterator[None]:
    """Print the package's log messages to stdout, and restore its logger on exit."""
    root = logging.getLogger("glorot")
    level, propagate, handlers = root.level, root.propagate, list(root.handlers)
    root.setLevel(level or logging.INFO)
    root.addHandler(_handler)
    root.propagate = False
    try:
        yield
    finally:
        root.setLevel(level)
        root.propagate, root.handlers = propagate, handlers


@contextmanager
def suppress_output(enabled: bool = True) -> Iterator[None]:
    """Hide console messages and progress on the current thread."""
    token = _is_suppressed.set(enabled)
    try:
        yield
    finally:
        _is_suppressed.reset(token)


def format_duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


class ProgressView:
    """Shows completed updates and an ETA: one bar in a terminal or notebook, else log lines."""

    def __init__(self) -> None:
        self._bar: tqdm[Never] | None = None
        self._last_sample: tuple[float, int] | None = None
        self._seconds_per_update: deque[float] = deque(maxlen=200)
        self._next_log_time = 0.0

    def show(self, completed: int, total: int, note: str = "") -> None:
        if _is_suppressed.get() or not total:
            return
        text = f"{completed:,}/{total:,} updates, ETA {self._format_eta(completed, total)}, {note}"
        if sys.stdout.isatty() or "ipykernel" in sys.modules:
            if self._bar is None:
                bar_format = "{percentage:3.0f}%|{bar:20}| {desc}"
                self._bar = tqdm(
                    desc=text, total=total, bar_format=bar_format, file=sys.stdout, miniters=0
                )
            self._bar.set_description_str(text, refresh=False)
            self._bar.update(completed - self._bar.n)
        elif time.monotonic() >= self._next_log_time:
            self._next_log_time = time.monotonic() + LOG_INTERVAL_SECONDS
            logger.info(text)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()

    def _format_eta(self, completed: int, total: int) -> str:
        now, last = time.monotonic(), self._last_sample
        if last and completed > last[1]:
            self._seconds_per_update.append((now - last[0]) / (completed - last[1]))
        if not last or completed != last[1]:
            self._last_sample = now, completed
        if completed < total and len(self._seconds_per_update) < MIN_ETA_SAMPLE_COUNT:
            return "unknown"
        # The median: evaluations dominate the first samples, and would inflate a mean.
        return tqdm.format_interval((total - completed) * median(self._seconds_per_update or [0]))
