"""Splitting ground truth for cross-validation, without ever splitting a patient or slide."""

from collections import defaultdict
from collections.abc import Sequence

MAX_FOLDS = 11
"""As in the paper."""
MIN_GROUPS = 3
"""With fewer patients or slides, a held-out figure says nothing about the next one."""


def grouped_folds(groups: Sequence[str | None], most: int = MAX_FOLDS) -> list[list[int]]:
    """The indices held out in each of up to `most` folds, which are about equal in size.

    An image without a group is a group of its own.
    """
    members: dict[str | int, list[int]] = defaultdict(list)
    for index, group in enumerate(groups):
        members[group or index].append(index)
    folds: list[list[int]] = [[] for _ in range(min(most, len(members)))]
    for indices in sorted(members.values(), key=len, reverse=True):
        min(folds, key=len).extend(indices)
    return [sorted(fold) for fold in folds]
