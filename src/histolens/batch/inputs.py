"""The images that a run is about, out of the files, folders and projects that a user names."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from histolens import annotations
from histolens.batch.outputs.naming import folded
from histolens.batch.outputs.record import PRIVATE_FOLDER, REPORT_TASK, BatchRecord
from histolens.batch.workers.processes import ProcessPool, WorkerDiedError
from histolens.common.errors import HistoLensError
from histolens.common.files import PathLike, real_path
from histolens.common.wording import counted
from histolens.slides import scene_name, scene_path, scene_paths, search_folders, split_scene
from histolens.slides.readers.finding import dicom_series_of
from histolens.slides.readers.formats import is_folder
from histolens.slides.readers.opening import WITH_SCENES

_CLUTTER = ("thumbs.db", "desktop.ini", ".ds_store")


@dataclass(frozen=True, slots=True)
class BatchInput:
    """One input."""

    path: Path
    """Absolute, and it may name a scene. If the file is missing, this input alone fails."""
    name: str
    """Its path within the folder that it was found in, which its outputs mirror."""
    group: str | None = None
    pixel_size_um: float | None = None
    """What a project says, which may have been typed in."""
    member: tuple[Path, str] | None = None
    """The folder of its project, and its id there."""

    @property
    def file(self) -> Path:
        """The file that holds it."""
        return split_scene(self.path)[0]

    @property
    def size(self) -> int:
        """In bytes."""
        with suppress(OSError):
            return self.file.stat().st_size
        return 0


@dataclass(frozen=True)
class Inputs:
    """The inputs of a run, and what the user should know about them."""

    sources: list[BatchInput]
    notes: list[str]


def find_inputs(
    paths: Iterable[PathLike],
    out: PathLike | None = None,
    task: str = "normalize",
    groups: PathLike | None = None,
) -> Inputs:
    """The images in files, folders and projects: each once, without the outputs of earlier runs.

    `out` and `task` are those of the coming run. `groups` is a table of patient or slide groups.

    >>> import histolens as hl
    >>> from histolens.slides.phantom import he_phantom
    >>> hl.write_image("field.png", he_phantom((192, 256)).image)
    >>> [source.name for source in find_inputs([".", "field.png"]).sources]
    ['field.png']
    """
    roots = [_absolute(path) for path in ([paths] if isinstance(paths, str | Path) else paths)]
    if roots and not any(os.path.lexists(split_scene(root)[0]) for root in roots):
        raise HistoLensError(f"{roots[0]} does not exist.")
    folders = {root for root in roots if is_folder(root)}
    notes: list[str] = []
    unique: dict[Path, BatchInput] = {}
    # Even a header can crash a decoder, so a worker reads those that are needed here.
    with ProcessPool(1) as pool:
        for root in roots:
            prefix = f"{root.name}/" if root in folders and len(folders) > 1 and root.name else ""
            for source in _sources_in(root, notes, pool):
                named = replace(source, name=prefix + source.name)
                file, scene = split_scene(source.path)
                key = scene_path(real_path(file), scene)
                # An image that is also named outside its project keeps its corrections.
                if key not in unique or (named.member and not unique[key].member):
                    unique[key] = named
    made = _earlier_outputs(list(unique.values()), folders, out, task)
    sources = _with_distinct_names([each for each in unique.values() if each.path not in made])
    left_out = f"Left out {counted(len(unique) - len(sources), 'output')} of earlier runs."
    notes += [left_out] if len(sources) < len(unique) else []
    if not sources:
        raise HistoLensError(" ".join(["No images were found.", *notes]))
    if groups is not None:
        table = annotations.read_groups(groups)
        rows = table.match([source.file for source in sources])
        pairs = zip(sources, rows, strict=True)
        sources = [replace(each, group=row.group) if row else each for each, row in pairs]
        notes.append(table.summary(rows))
    return Inputs(sources, notes)


def _absolute(path: PathLike) -> Path:
    """A link to a file keeps its own name, which is the one that the user knows."""
    given = Path(path).absolute()
    if is_folder(given):
        return real_path(given)
    return real_path(given.parent) / given.name


def _sources_in(root: Path, notes: list[str], pool: ProcessPool) -> Iterator[BatchInput]:
    if not is_folder(root):
        # A shell's * names these outright.
        if root.name.lower() not in _CLUTTER and not root.name.startswith("._"):
            yield from _scenes_in(root, split_scene(root)[0].name, pool)
    elif annotations.is_project(root):
        project = annotations.Project.open(root)
        for entry in project.entries:
            name, places = Path(entry.name).name, project.places(entry)
            path = next(filter(os.path.isfile, places), places[0] if places else root / name)
            path = scene_path(_absolute(path), entry.scene)
            member = project.folder, entry.id
            yield BatchInput(path, name or path.name, entry.group, entry.pixel_size_um, member)
    else:
        found = search_folders([root], partial(_series_of, pool))
        notes += found.notes
        for path, relative in found.images:
            yield from _scenes_in(path, relative.as_posix(), pool)


def _series_of(pool: ProcessPool, path: Path) -> str:
    with suppress(WorkerDiedError):
        return pool.submit(dicom_series_of, path).result()
    return str(path)


def _scenes_in(path: Path, name: str, pool: ProcessPool) -> Iterator[BatchInput]:
    scenes = [path]
    if path.suffix.lower() in WITH_SCENES:
        with suppress(WorkerDiedError):
            scenes = pool.submit(scene_paths, path).result()
    for scene in scenes:
        yield BatchInput(scene, scene_name(name, split_scene(scene)[1]))


def _earlier_outputs(
    sources: list[BatchInput], folders: set[Path], out: PathLike | None, task: str
) -> set[Path]:
    """The inputs to leave out because an earlier run wrote them.

    These are outputs that share an input folder with their original, or that this run could
    replace. Others stay inputs, since detecting on a folder of normalized images is ordinary.
    """
    target = None if out is None else Path(out).resolve()
    paths = {source.path for source in sources}
    places = {
        place for parent in {path.parent for path in paths} for place in (parent, *parent.parents)
    }
    made = set()
    for place in (place for place in places if os.path.lexists(place / PRIVATE_FOLDER)):
        record = BatchRecord(place)
        enclosing = [folder for folder in folders if place.is_relative_to(folder)]
        for entry in record:
            origin = record.source_path(entry)
            own = place == target and (entry.task in (task, REPORT_TASK) or origin in paths)
            if own or any(map(origin.is_relative_to, enclosing)):
                made |= {place / name for name in entry.names}
    return made


def _with_distinct_names(sources: list[BatchInput]) -> list[BatchInput]:
    """Inputs of one name are told apart by their folders."""
    namesakes = defaultdict(list)
    for index, source in enumerate(sources):
        namesakes[folded(source.name)].append(index)
    named = list(sources)
    for indices in (indices for indices in namesakes.values() if len(indices) > 1):
        with suppress(ValueError):  # They are on different Windows drives.
            common = os.path.commonpath([sources[index].path for index in indices])
            for index in indices:
                file, scene = split_scene(sources[index].path.relative_to(common))
                name = scene_name(file.as_posix(), scene)
                named[index] = replace(sources[index], name=max(name, sources[index].name, key=len))
    return named
