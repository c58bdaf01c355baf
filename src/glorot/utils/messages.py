"""Lists and counts in log and error messages."""

from collections.abc import Iterable


def format_list(values: Iterable[object], max_count: int = 12) -> str:
    """Return the values separated by commas. A long list keeps its start and its last value."""
    texts = list(map(str, values))
    if len(texts) > max_count:
        texts[max_count - 1 : -1] = ["..."]
    return ", ".join(texts)


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"
