"""The parts of HistoLens that are installed only when they are wanted."""

import sys
from dataclasses import dataclass
from importlib.util import find_spec

from histolens.common.shell import python_command


@dataclass(frozen=True)
class AddOn:
    """An extra of the package."""

    extra: str
    need: str
    """The sentence for a user who lacks it."""
    modules: tuple[str, ...]
    download_mb: int
    disk_mb: int

    @property
    def is_installed(self) -> bool:
        return all(find_spec(name) for name in self.modules)

    @property
    def advice(self) -> str:
        """`need`, with the command that meets it. The window shows a button in its place."""
        return (
            f"{self.need} To install it, run: {python_command('histolens', 'install', self.extra)}"
        )

    @property
    def size(self) -> str:
        download, disk = (
            f"{mb / 1000:g} GB" if mb >= 1000 else f"{mb} MB"
            for mb in (self.download_mb, self.disk_mb)
        )
        return f"It downloads about {download}, and takes about {disk} on disk."


# PyTorch for Linux comes with NVIDIA's libraries.
_DEEP_MB = (3000, 6000) if sys.platform == "linux" else (150, 800)
DEEP = AddOn("deep", "Deep features need an add-on.", ("torch", "transformers"), *_DEEP_MB)
CLUSTER = AddOn("cluster", "A cluster needs an add-on.", ("distributed",), 2, 20)
ADD_ONS = {add_on.extra: add_on for add_on in (DEEP, CLUSTER)}
