"""Counts and lists in messages."""

from collections.abc import Sequence


def counted(count: int, noun: str) -> str:
    """Such as "1 point" or "1,200 points"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(names: Sequence[str], most: int = 5) -> str:
    """The first few names, and how many more there are."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def first_lines(notes: Sequence[str], most: int = 8) -> str:
    """The first few notes, a line each, and how many more there are."""
    more = [f"And {len(notes) - most:,} more."] if len(notes) > most else []
    return "\n".join([*notes[:most], *more])
