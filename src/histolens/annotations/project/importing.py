"""Bringing images, masks and groups into a project, and finding images that have moved."""

import hashlib
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np

from histolens.annotations.labels.annotation import Annotation
from histolens.annotations.labels.classes import ClassList
from histolens.annotations.labels.replica import Replica
from histolens.annotations.project.entries import Entry, Status, places_of
from histolens.annotations.project.groups import read_groups
from histolens.annotations.project.project_view import MAX_IMAGES, LostLabelsError, ProjectView
from histolens.annotations.project.store import LabelStore, summary_of
from histolens.common.errors import HistoLensError
from histolens.common.files import PathLike, atomic_path, safe_name
from histolens.common.progress import Progress, no_progress
from histolens.common.threads import thread_map
from histolens.common.wording import counted, listed
from histolens.slides import (
    SLIDE_SUFFIXES,
    Slide,
    find_images,
    fingerprint,
    image_shape,
    open_image,
    scene_name,
    scene_path,
    scene_paths,
    search_folders,
    split_scene,
    write_image,
)

Item = TypeVar("Item")
Result = TypeVar("Result")

_SELF_CONTAINED = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff")
_IDENTITY_TILE = 256


def identify(slide: Slide) -> str:
    """The fingerprint of a slide's file or, if it has none, of its pixels."""
    if slide.address is not None:
        return fingerprint(slide.address)
    digest = hashlib.sha256(np.array(slide.shape, "<u8").tobytes())
    windows = [slide.window()]
    if not slide.is_field:
        tiles = list(slide.window().tiles(_IDENTITY_TILE * 16))
        spread = tiles[:: max(len(tiles) // 64, 1)]
        windows = [next(tile.tiles(_IDENTITY_TILE)) for tile in spread] + [slide.overview(1024)]
    for window in windows:
        digest.update(np.ascontiguousarray(slide.read(window)).data)
    return digest.hexdigest()[:32]


def entry_for(project: ProjectView, slide: Slide, content: str) -> Entry:
    """A new entry for an open image whose fingerprint is `content`."""
    return Entry(
        id=content,
        fingerprint=content,
        name=slide.name,
        shape=slide.shape,
        paths=places_of(slide.path, project.folder) if slide.path else (),
        scene=slide.scene,
        magnification=slide.magnification,
        pixel_size_um=slide.pixel_size_um,
    )


def with_own_copy(
    project: ProjectView, entry: Entry, slide: Slide, progress: Progress = no_progress
) -> Entry:
    """Put a field, or an image that has no file, in the project's folder, and refer to that."""
    source, folder = slide.path, project.folder / "images"
    if source is not None and not (slide.is_field and source.suffix.lower() in _SELF_CONTAINED):
        return entry
    # The labels belong to the pixels that were shown, whatever has become of their file.
    if source is not None and not (source.is_file() and fingerprint(source) == entry.fingerprint):
        source = None
    if source is not None and source.is_relative_to(project.folder):
        return entry
    suffix = source.suffix if source else ".png" if slide.is_field else ".tif"
    target = folder / f"{safe_name(Path(entry.name).stem)[:50]}-{entry.id[:8]}{suffix}"
    with project.locked():
        folder.mkdir(exist_ok=True)
    if source is None:
        write_image(target, slide, progress=progress)
    else:
        with atomic_path(target) as partial:
            shutil.copyfile(source, partial)
    paths = places_of(target, project.folder)
    return entry.changed(paths=paths, scene=None, fingerprint=fingerprint(target))


def store_pixels(
    project: ProjectView, entry: Entry, slide: Slide, progress: Progress = no_progress
) -> None:
    """Give a file to a listed image that so far exists only as a layer."""
    stored = with_own_copy(project, entry, slide, progress)
    project.update({entry.id: _whereabouts(stored)})


def add_images(project: ProjectView, paths: Iterable[PathLike], progress: Progress) -> list[str]:
    """See `Project.add`."""
    search = search_folders(paths)
    found = [
        (scene, scene_name(split_scene(name)[0].as_posix(), split_scene(scene)[1]))
        for path, name in search.images
        for scene in scene_paths(path)
    ]
    if len(found) > MAX_IMAGES:
        raise HistoLensError(f"A project holds at most {MAX_IMAGES:,} images, not {len(found):,}.")
    notes = search.notes
    described = _each(lambda item: _describe(project, *item), found, notes, progress)
    new = list(described)
    before = len(project.entries)
    _insert(project, new, notes)
    return [f"Added {counted(max(len(project.entries) - before, 0), 'image')}.", *notes]


def import_masks(project: ProjectView, folder: PathLike, progress: Progress) -> list[str]:
    """See `Project.import_masks`. Labels that an image already has are never replaced."""
    from histolens.annotations.exchange.outlines import hex_colours
    from histolens.annotations.project import mask_folders as masks

    found = masks.pair_masks(folder, progress=progress)
    notes, colours = list(found.notes), hex_colours(found.colours)

    def with_classes(classes: ClassList) -> ClassList:
        is_unused = classes == ClassList() and all(e.status == Status.NEW for e in project.entries)
        is_unused &= not project.readers
        return classes.starting_with(colours) if is_unused else classes.with_names(colours)

    project.edit_classes(with_classes)
    classes = project.classes
    if classes != ClassList():
        names = dict.fromkeys(each.name for each in map(classes.find, colours) if each)
        notes.append(f"Their classes are: {listed(list(names), 10)}.")

    def read(pair: masks.MaskPair) -> tuple[Entry, Annotation]:
        entry = _describe(project, pair.image, pair.name)
        labels, ignored = pair.decode(entry.shape)
        magnification = pair.magnification or entry.magnification
        entry = entry.changed(group=pair.group, magnification=magnification)
        return entry, Annotation.from_mask(
            labels, ignored, pair.mask.name, tuple(pair.colours), classes
        )

    pairs = list(_each(read, found.pairs, notes, progress))
    _insert(project, [entry for entry, _ in pairs], notes)
    changes: dict[str, dict[str, object]] = {}
    try:
        for done, (described, labels) in enumerate(pairs):
            progress(done / len(pairs), "Saving the masks…")
            entry = project.find(described.id) or described
            with project.locked():
                try:
                    held = project.annotation(entry)
                except LostLabelsError as error:
                    notes.append(str(error))
                    continue
                if held is not None and held.has_work:
                    notes.append(f"{described.name} already has labels, which were kept.")
                    continue
                LabelStore(project, entry, Replica(labels)).push()
            changes[entry.id] = summary_of(labels) | _known(described, unless=entry)
    finally:
        project.update(changes)
    return [f"Imported the masks of {counted(len(changes), 'image')}.", *notes]


def apply_groups(project: ProjectView, path: PathLike) -> list[str]:
    """Set groups and magnifications from a table. Images that it does not list keep theirs."""
    table, entries = read_groups(path), project.entries
    matches = table.match([table_name(project, entry) for entry in entries])
    project.update({e.id: _known(row) for e, row in zip(entries, matches, strict=True) if row})
    return [table.summary(matches)]


def group_by_folder(project: ProjectView) -> list[str]:
    """Give each image without a group that of its folder, or the topmost below the one added."""

    def folder_of(entry: Entry) -> str:
        top, below, _ = entry.name.partition("/")
        return top if below else Path(table_name(project, entry)).parent.name

    groups = {e.id: name for e in project.entries if not e.group and (name := folder_of(e))}
    if not groups:
        return ["No image that lacks a patient is in a folder."]
    project.update({image: {"group": name} for image, name in groups.items()})
    names = sorted(set(groups.values()))
    return [
        f"{counted(len(groups), 'image')} of {counted(len(names), 'patient')}: {listed(names)}."
    ]


def relink(project: ProjectView, folder: PathLike, progress: Progress = no_progress) -> list[str]:
    """Find the project's missing and changed images under `folder`, by content."""
    notes: list[str] = []

    def is_lost(entry: Entry) -> tuple[Entry, bool]:
        files = (scene_path(path, entry.scene) for path in project.places(entry) if path.is_file())
        return entry, all(fingerprint(path) != entry.fingerprint for path in files)

    lost = {
        e.fingerprint: e for e, gone in _each(is_lost, project.entries, notes, progress) if gone
    }
    if not lost:
        return ["No image is missing.", *notes]
    names = {path.name for entry in lost.values() for path in project.places(entry)}
    files = sorted((path for path, _ in find_images([folder])), key=lambda p: p.name not in names)
    changes = {}
    has_scenes = any(entry.scene for entry in lost.values())

    def contents(file: Path) -> tuple[Path, list[str]]:
        wanted = [path for path in scene_paths(file) if path != file] if has_scenes else []
        return file, [fingerprint(path) for path in (file, *wanted)]

    for path, held in _each(contents, files, notes, progress):
        for entry in filter(None, [lost.pop(content, None) for content in held]):
            changes[entry.id] = {"paths": places_of(path, project.folder)}
        if not lost:
            break
    project.update(changes)
    return [
        f"Found {counted(len(changes), 'image')}.",
        *(f"{e.name} is still missing." for e in lost.values()),
        *notes,
    ]


def accept_changed(project: ProjectView, entries: Sequence[Entry]) -> list[str]:
    """Keep the labels of these entries for their files as they are now, if the size is the same."""

    def accept(entry: Entry) -> tuple[str, dict[str, object]]:
        path = scene_path(project.path_of(entry), entry.scene)
        if image_shape(path) != entry.shape:
            raise HistoLensError(f"{entry.name} now has another size, so its labels cannot fit it.")
        return entry.id, {"fingerprint": fingerprint(path)}

    notes: list[str] = []
    changes = dict(_each(accept, entries, notes, no_progress))
    project.update(changes)
    return [f"Accepted {counted(len(changes), 'image')}.", *notes]


def _describe(project: ProjectView, path: Path, name: str) -> Entry:
    content = fingerprint(path)
    if split_scene(path)[0].suffix.lower() in SLIDE_SUFFIXES:
        with open_image(path) as slide:
            return entry_for(project, slide, content).changed(name=name)
    paths = places_of(path, project.folder)
    return Entry(id=content, fingerprint=content, name=name, shape=image_shape(path), paths=paths)


def _insert(project: ProjectView, new: Sequence[Entry], notes: list[str]) -> None:
    def insert(entries: dict[str, Entry]) -> None:
        names = {entry.name for entry in entries.values()}
        for entry in new:
            twin = project.find(entry.id) or entries.get(entry.id)
            if twin is None:
                # Two images of one name are told apart by their folders.
                name = entry.name
                if name in names:
                    name = f"{name} ({project.places(entry)[0].parent.name})"
                names.add(name)
                entries[entry.id] = entry.changed(name=name, **_earlier_work(project, entry))
            elif not any(path.is_file() for path in project.places(twin)):
                entries[twin.id] = twin.changed(**_whereabouts(entry))
            elif project.places(entry)[0] not in project.places(twin):
                notes.append(
                    f"{entry.name} is the same image as {twin.name}, so it is listed once."
                )

    project.edit_entries(insert)


def _whereabouts(entry: Entry) -> dict[str, object]:
    return {"paths": entry.paths, "scene": entry.scene, "fingerprint": entry.fingerprint}


def _earlier_work(project: ProjectView, entry: Entry) -> dict[str, object]:
    try:
        labels = project.annotation(entry)
    except LostLabelsError:
        return {"status": Status.IN_PROGRESS}
    return {} if labels is None else summary_of(labels)


def _known(row: object, unless: Entry | None = None) -> dict[str, object]:
    """The group and magnification that `row` states, and `unless` does not."""
    values = {name: getattr(row, name) for name in ("group", "magnification")}
    return {name: v for name, v in values.items() if v and not getattr(unless, name, None)}


def table_name(project: ProjectView, entry: Entry) -> PathLike:
    """The name to look up in a table of groups: for a stored copy, that of the original."""
    path = next(iter(project.places(entry)), None)
    return entry.name if path is None or path.stem.endswith(entry.id[:8]) else path


def _each(
    function: Callable[[Item], Result], items: Sequence[Item], notes: list[str], progress: Progress
) -> Iterator[Result]:
    """`function` of each item, on all cores. An item that is refused becomes a note."""

    def attempt(item: Item) -> Result | HistoLensError:
        try:
            return function(item)
        except HistoLensError as error:
            return error

    for done, result in enumerate(thread_map(attempt, items)):
        progress(done / len(items), f"Reading image {done + 1:,} of {len(items):,}…")
        if isinstance(result, HistoLensError):
            notes.append(str(result))
        else:
            yield result
