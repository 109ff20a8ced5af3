"""Frozen values that are stored as versioned JSON."""

import hashlib
import json
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from histolens.common.errors import DamagedFileError, HistoLensError
from histolens.common.files import PathLike, read_bytes, write_bytes

MAX_STORED_BYTES = 200_000_000


class Frozen(BaseModel):
    """An immutable, validated value."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


class Stored(Frozen):
    """A value with a file of its own, which states its `format` and `format_version`."""

    FORMAT: ClassVar[str]
    """What users call this kind of file, such as "stain profile"."""
    VERSION: ClassVar[int] = 1
    CHECKSUM_SINCE: ClassVar[int | None] = None
    """The first version whose files carry a `checksum` of their values."""

    def to_bytes(self) -> bytes:
        """The content of the file."""
        header = {"format": f"HistoLens {self.FORMAT}", "format_version": self.VERSION}
        values = self.model_dump(mode="json", by_alias=True)
        if self.CHECKSUM_SINCE:
            header["checksum"] = _checksum(values)
        return json.dumps(header | values).encode()

    @classmethod
    def from_bytes(cls, content: bytes, name: str) -> Self:
        """Parse the content of the file called `name`."""
        try:
            document = json.loads(content)
        except (ValueError, RecursionError) as error:
            raise DamagedFileError(
                f"{name} is not a HistoLens {cls.FORMAT}, or is damaged: {error}."
            ) from error
        version = cls._check_header(document, name)
        has_checksum = cls.CHECKSUM_SINCE and version >= cls.CHECKSUM_SINCE
        if has_checksum and document.pop("checksum", None) != _checksum(document):
            raise DamagedFileError(f"{name} is damaged: its checksum does not match.")
        try:
            return cls.model_validate(document)
        except ValidationError as error:
            raise DamagedFileError(f"{name} is damaged. {first_problem(error)}") from error

    def save(self, path: PathLike) -> None:
        """Write this value to `path`, atomically."""
        write_bytes(path, self.to_bytes())

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Read a value that `save` wrote."""
        return cls.from_bytes(read_bytes(path, MAX_STORED_BYTES), str(path))

    @classmethod
    def _check_header(cls, document: Any, name: str) -> int:
        kind = document.pop("format", None) if isinstance(document, dict) else None
        if kind != f"HistoLens {cls.FORMAT}":
            instead = f" It is a {kind}." if isinstance(kind, str) else ""
            raise DamagedFileError(f"{name} is not a HistoLens {cls.FORMAT}.{instead}")
        version = document.pop("format_version", None)
        if not isinstance(version, int) or version < 1:
            raise DamagedFileError(f"{name} is damaged: it has no format version.")
        if version > cls.VERSION:
            raise HistoLensError(
                f"{name} was saved by a newer HistoLens (format version {version}; this one reads "
                f"up to {cls.VERSION}). Update HistoLens to open it."
            )
        return version


def _checksum(values: dict[str, Any]) -> str:
    """Of the values, not the bytes, so that other spacing or line ends are no damage."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


def first_problem(error: ValidationError) -> str:
    """The first complaint of a failed validation, as one line."""
    problem = error.errors()[0]
    message = problem["msg"].removeprefix("Value error, ")
    place = ".".join(map(str, problem["loc"]))
    return f"{place}: {message}" if place else message
