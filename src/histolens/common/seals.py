"""Hashes that only this user's computer can make, so that a shared file gives nothing away.

A plain hash of a patient's id is found by trying all ids. These are keyed with a secret.
"""

import hmac
import re
import secrets
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Self

from filelock import FileLock

from histolens.common.errors import HistoLensError
from histolens.common.files import atomic_path, user_folder

_SECRET_BYTES = 32
_SEALED = re.compile(r"[0-9a-f]{8}-[0-9a-f]{24}")


@dataclass(frozen=True)
class Seal:
    """An HMAC key. What it seals starts with a mark that tells its work from another key's."""

    key: bytes = field(repr=False)

    @classmethod
    def of_user(cls, purpose: str) -> Self:
        """This user's key for one purpose, which does not give away those for others."""
        return cls(hmac.digest(_secret(user_folder()), purpose.encode(), "sha256"))

    def on(self, text: str) -> str:
        """The keyed hash of `text`."""
        return f"{self._hash('')[:8]}-{self._hash(text)[:24]}"

    def made(self, sealed: str) -> bool:
        """Whether a hash is of this key, so that it can be compared."""
        return sealed.startswith(self._hash("")[:8])

    def _hash(self, text: str) -> str:
        return hmac.digest(self.key, text.encode(errors="surrogatepass"), "sha256").hex()


def sealed(text: str, purpose: str) -> str:
    """`text` under this user's seal, unless it is under somebody's already."""
    return text if _SEALED.fullmatch(text) else Seal.of_user(purpose).on(text)


@cache
def _secret(folder: Path) -> bytes:
    """Where none can be kept, it lasts for this process: later ones then recognise nothing."""
    path, secret = folder / "secret", secrets.token_bytes(_SECRET_BYTES)
    with suppress(OSError):
        if len(kept := path.read_bytes()) == _SECRET_BYTES:
            return kept
    with suppress(OSError, HistoLensError), FileLock(folder / "secret.lock", timeout=10):
        if path.exists() and len(kept := path.read_bytes()) == _SECRET_BYTES:
            return kept
        with atomic_path(path) as partial:
            partial.touch(0o600)
            partial.write_bytes(secret)
    return secret
