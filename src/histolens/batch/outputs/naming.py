"""Names for outputs that mirror the inputs and never collide, on any disk."""

import itertools
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import PurePosixPath


def folded(name: str) -> str:
    """A name without the differences in case and Unicode form that some file systems ignore."""
    return unicodedata.normalize("NFC", name).casefold()


def preferred_bases(names: Sequence[str]) -> list[str]:
    """Each name without its suffix; `a.png` beside `a.jpg` gives `a_png` and `a_jpg`."""
    split = [_split_suffix(name) for name in names]
    uses = Counter(folded(stem) for stem, _ in split)
    return [
        stem if uses[folded(stem)] == 1 else stem + suffix.replace(".", "_")
        for stem, suffix in split
    ]


def _split_suffix(name: str) -> tuple[str, str]:
    path = PurePosixPath(name)
    length = len("".join(path.suffixes[-2:])) if path.stem.lower().endswith(".ome") else 0
    cut = len(name) - (length or len(path.suffix))
    return name[:cut], name[cut:]


class Names:
    """Unique bases for output paths. A path is a base and an ending, such as `a` and `.png`."""

    def __init__(self, taken: Iterable[str]) -> None:
        self._taken = {folded(base) for base in taken}
        # Resuming each count keeps thousands of inputs with one name linear.
        self._numbered: dict[str, Iterator[str]] = {}

    def claim(self, base: str) -> str:
        """`base` if it is free, or else the first free of `base_2`, `base_3` and so on."""
        claimed = base
        while folded(claimed) in self._taken:
            numbers = self._numbered.setdefault(folded(base), map(str, itertools.count(2)))
            claimed = f"{base}_{next(numbers)}"
        self._taken.add(folded(claimed))
        return claimed
