"""The exception for invalid input, as opposed to a bug."""

from collections.abc import Iterable
from difflib import get_close_matches


class UserError(ValueError):
    """Invalid input. The message names the cause and the fix; commands print no traceback."""


def build_unknown_name_error(
    kind: str, name: object, valid_names: Iterable[str], suggestion: str | None = None
) -> UserError:
    """Return an error that lists `valid_names` and suggests the closest match to `name`."""
    names = sorted(valid_names)
    suggestion = suggestion or next(iter(get_close_matches(str(name).lower(), names, n=1)), None)
    hint = f" Did you mean {suggestion}?" if suggestion else ""
    return UserError(f"Unknown {kind} '{name}'.{hint} Valid: {', '.join(names)}.")
