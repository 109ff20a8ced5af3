"""The commands and their options. Ranges and help texts come from the declared parameters."""

import argparse
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from histolens.batch import batch_parameters as batch
from histolens.cells.cell_parameters import POSITIVE_THRESHOLD
from histolens.common.errors import HistoLensError
from histolens.common.parameter import Choice, Parameter, Switch
from histolens.common.shell import meant_on_windows
from histolens.desktop.add_ons import ADD_ONS
from histolens.exports import export_parameters as exports
from histolens.rois import roi_parameters as rois
from histolens.slides.pixel_size import PIXEL_SIZE
from histolens.slides.reduction_parameters import MARGIN
from histolens.stains import stain_parameters as stains
from histolens.stains.stain_parameters import AUTOMATIC


def parse(arguments: Sequence[str]) -> argparse.Namespace:
    """The options, with `handler` naming the function that carries them out."""
    if sys.platform == "win32":
        try:
            arguments = meant_on_windows(arguments)
        except HistoLensError as error:
            viewer_parser().exit(2, f"histolens: {error}\n")
    if arguments and arguments[0] in COMMANDS:
        return command_parser(arguments[0]).parse_intermixed_args(arguments[1:])
    return viewer_parser().parse_args(arguments)


def viewer_parser() -> argparse.ArgumentParser:
    """For `histolens [FILE...]`."""
    listing = "\n".join(f"  {name:<11}{summary}" for name, (summary, _) in COMMANDS.items())
    parser = argparse.ArgumentParser(
        prog="histolens",
        usage="histolens [FILE ...]\n       histolens COMMAND [OPTIONS]",
        description="Stain separation, colour normalization and ROI detection for histology.\n"
        "Without a command, opens the viewer with the widgets docked.",
        epilog=f"commands:\n{listing}\n\nhistolens COMMAND --help lists a command's options.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument(
        "files", metavar="FILE", nargs="*", type=Path, help="Images to open, or a project."
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="Print the version.")
    parser.set_defaults(handler="viewer.view")
    return parser


def command_parser(name: str) -> argparse.ArgumentParser:
    """For one of `COMMANDS`."""
    summary, add_options = COMMANDS[name]
    parser = argparse.ArgumentParser(f"histolens {name}", description=summary, allow_abbrev=False)
    parser.set_defaults(command=name)
    add_options(parser)
    return parser


class _Version(argparse.Action):
    def __call__(self, *_: Any, **__: Any) -> None:
        from importlib.metadata import version

        print(f"histolens {version('napari-histolens')}")
        sys.exit()


def _add_number(
    group: Any, parameter: Parameter, flag: str = "", *, automatic: bool = False, **options: Any
) -> None:
    def convert(text: str) -> float | str:
        if automatic and text.lower() == AUTOMATIC:
            return AUTOMATIC
        try:
            return parameter.check(float(text))
        except HistoLensError as error:
            raise argparse.ArgumentTypeError(str(error)) from error
        except ValueError as error:
            raise argparse.ArgumentTypeError(f"{text!r} is not a number such as 0.5") from error

    span = f"{parameter.low:g} to {parameter.high:g} {parameter.unit}".strip()
    text = (
        f"{parameter.help} From {span}{', or auto' * automatic}. {options.pop('help', '')}".strip()
    )
    flag = flag or f"--{parameter.name.replace('_', '-')}"
    options.setdefault("dest", parameter.name)
    group.add_argument(flag, type=convert, metavar="N", help=text.replace("%", "%%"), **options)


def _add_switch(group: Any, switch: Switch) -> None:
    flag, action = f"--{switch.name.replace('_', '-')}", argparse.BooleanOptionalAction
    text = f"{switch.help} Default: {'yes' if switch.default else 'no'}."
    group.add_argument(flag, action=action, default=switch.default, help=text)


def _listed(choices: Choice) -> str:
    return "; ".join(f"{name}: {meaning}" for name, meaning in choices.items())


def _cohort(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(handler="cohorts.run")
    add = parser.add_argument
    add("inputs", metavar="INPUT", nargs="+", type=Path, help="Fields, slides, folders, projects.")
    add("--out", metavar="DIR", type=Path, required=True, help="Folder for outputs and reports.")
    add("--recipe", metavar="FILE", type=Path, help="Saved settings. Other options override them.")
    _add_number(parser, PIXEL_SIZE, "--pixel-size", help="For images that state none.")
    default = batch.DEFAULT_MEMORY_GB
    _add_number(parser, batch.MEMORY, default=default, help=f"Default: {default:g}.")
    add("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster, on a shared file system.")


def _stain_set(group: Any) -> None:
    names = {name.upper(): name for name in (AUTOMATIC, *stains.STAIN_SET_NAMES)}
    group.add_argument(
        "--stains",
        type=lambda text: names.get(text.upper(), text),
        choices=list(names.values()),
        help="Default: auto, which recognises the staining of each image, or of the reference.",
    )


def _stains(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("stains")
    add = group.add_argument
    _stain_set(group)
    add("--method", choices=stains.METHODS, help=f"{_listed(stains.METHODS)}. Default: bayes.")
    _add_number(group, stains.BETA, automatic=True)
    for parameter in (stains.ALPHA, stains.GAMMA):
        each = "One value for all stains, or one for each."
        _add_number(group, parameter, automatic=True, nargs="+", help=each)
    sharing = f"What gets one stain fit. {_listed(batch.SHARING)}. Default: none."
    add("--share-fit", choices=batch.SHARING, help=sharing)
    _groups(group)


def _groups(group: Any) -> None:
    meaning = "A CSV or Excel table of each image's patient or slide."
    group.add_argument("--groups", metavar="FILE", type=Path, help=meaning)


def _formats(parser: argparse.ArgumentParser) -> Any:
    group = parser.add_argument_group("outputs")
    meaning = f"For fields. The default, lossless, is {batch.FIELD_FORMATS['lossless']}."
    group.add_argument("--format", dest="field_format", choices=batch.FIELD_FORMATS, help=meaning)
    group.add_argument("--ome", action=argparse.BooleanOptionalAction, help="Write OME-TIFF.")
    return group


def _separate(parser: argparse.ArgumentParser) -> None:
    _cohort(parser)
    _stains(parser)
    _formats(parser).add_argument(
        "--densities",
        action=argparse.BooleanOptionalAction,
        help="Also write float32 optical densities. Default: for fields, but not whole slides.",
    )


def _normalize(parser: argparse.ArgumentParser) -> None:
    _cohort(parser)
    parser.add_argument(
        "--reference",
        metavar="REF",
        action="append",
        help="An image, a stain profile, or auto for the most typical sound input. Repeat it or "
        f"name a folder to pool up to {batch.MOST_POOLED} images. Required without a recipe.",
    )
    _add_number(parser, stains.STRENGTH)
    _stains(parser)
    _formats(parser)


def _detect(parser: argparse.ArgumentParser) -> None:
    _cohort(parser)
    group = parser.add_argument_group("detector")
    choice = group.add_mutually_exclusive_group()
    choice.add_argument(
        "--detector",
        metavar="FILE",
        type=Path,
        help="A saved detector, or a trained project. Default: that of the project given as "
        "INPUT, or else the built-in one.",
    )
    choice.add_argument("--features", choices=rois.FEATURE_SETS, help="Use this built-in detector.")
    group.add_argument(
        "--from-pen", action=argparse.BooleanOptionalAction, help=batch.FROM_PEN.help
    )
    for parameter in rois.SETTINGS:
        _add_number(group, parameter)
    for name, parameter in rois.WEIGHTS.items():
        _add_number(group, parameter, f"--{name}-weight", dest=f"{name}_weight")


def _ground_truth(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "folder",
        metavar="FOLDER",
        type=Path,
        help="A project, or a folder with images/ and masks/.",
    )
    add("--features", choices=rois.FEATURE_SETS, default="standard", help="Default: standard.")
    model = "With deep features: a transformer's hub name or folder, in place of the U-Net."
    add("--model", metavar="NAME", help=model)
    _groups(parser)


def _train(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(handler="learning.train")
    _ground_truth(parser)
    meaning = "The images' pixel size in µm, if their files do not state it."
    parser.add_argument("--pixel-size", metavar="UM", type=float, help=meaning)
    meaning = "Where to save the detector. Default: in the project, or else detector.json here."
    parser.add_argument("--out", metavar="FILE", type=Path, help=meaning)


def _evaluate(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(handler="learning.evaluate")
    _ground_truth(parser)
    meaning = "Folder for the report. Default: evaluation."
    parser.add_argument("--out", metavar="DIR", type=Path, default=Path("evaluation"), help=meaning)


def _measure(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(handler="measuring.measure")
    parser.add_argument("folder", metavar="PROJECT", type=Path, help="A project's folder.")
    meaning = "Folder for images.csv, patients.csv, results.xlsx and results.html."
    parser.add_argument("--out", metavar="DIR", type=Path, required=True, help=meaning)


def _cells(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(handler="cell_command.count")
    add = parser.add_argument
    inputs = "Fields, slides and folders, or one project."
    add("inputs", metavar="INPUT", nargs="+", type=Path, help=inputs)
    add("--out", metavar="DIR", type=Path, required=True, help="Folder for outputs and reports.")
    _add_number(parser, PIXEL_SIZE, "--pixel-size", help="For images that state none.")
    _stain_set(parser)
    fixed = "It holds for all images, and a project keeps it. Default: each image's own."
    _add_number(parser, POSITIVE_THRESHOLD, automatic=True, help=fixed)
    detector = "A saved detector or a trained project, whose classes are scored apart."
    add("--detector", metavar="FILE", type=Path, help=detector)
    add("--classes", metavar="NAME", nargs="+", help="Count only in these. Default: all tissue.")
    _groups(parser)
    files = "Write each image's cells as CSV and as GeoJSON for QuPath. Default: yes."
    add("--per-cell", action=argparse.BooleanOptionalAction, default=True, help=files)


def _image_and_rois(parser: argparse.ArgumentParser, out: str) -> None:
    add = parser.add_argument
    add("image", metavar="IMAGE", type=Path, help="A field or a slide.")
    add("--out", metavar="FILE", type=Path, required=True, help=out)
    sources = "A project with this image's labels, or a GeoJSON, XML or mask file."
    add("--rois", metavar="SOURCE", type=Path, help=sources)
    detector = "A saved detector or a trained project, to find the ROIs without --rois."
    add("--detector", metavar="FILE", type=Path, help=detector)
    _add_number(parser, PIXEL_SIZE, "--pixel-size", help="In place of the image's own.")


def _figure(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(handler="handing_over.figure")
    _image_and_rois(parser, "The figure, as .png, .tif or .pdf.")
    add, area = parser.add_argument, parser.add_mutually_exclusive_group().add_argument
    add("--detect", action="store_true", help="Without --rois, outline the ROIs that are detected.")
    rectangle = "X, Y, width and height, in pixels. Default: the whole image."
    area("--area", metavar="N", nargs=4, type=int, help=rectangle)
    area("--roi", metavar="N", type=int, help="Show this ROI, counting from 1 for the largest.")
    panels = f"{exports.PANELS.help} Default: original."
    add("--panels", nargs="+", choices=exports.PANELS, default=["original"], help=panels)
    add("--reference", metavar="REF", help="An image or a stain profile, for the normalized panel.")
    width = exports.WIDTH.default
    _add_number(parser, exports.WIDTH, "--width", default=width, help=f"Default: {width:g}.")
    _add_number(parser, exports.DPI, help="Default: 300 or more, to hold each pixel.")
    for switch in (exports.TINT, exports.LEGEND, exports.SCALE_BAR):
        _add_switch(parser, switch)


def _reduce(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(handler="handing_over.reduce")
    _image_and_rois(parser, "The .tif to write. “_reduced” is added unless the name says so.")
    default = MARGIN.default
    _add_number(parser, MARGIN, "--margin", default=default, help=f"Default: {default:g}.")


def _tiles(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(handler="handing_over.tiles")
    add, side = parser.add_argument, exports.USUAL_TILE_SIDE.default
    add("folder", metavar="PROJECT", type=Path, help="A project's folder.")
    add("--out", metavar="DIR", type=Path, required=True, help="A new or empty folder.")
    _add_number(parser, exports.TILE_PIXEL_SIZE, "--pixel-size", help="Default: each image's own.")
    _add_number(parser, exports.TILE_SIDE, default=side, help=f"Default: {side}.")
    _add_switch(parser, exports.FILE_NAMES)


def _repair(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(handler="learning.repair")
    add, answer = parser.add_argument, parser.add_mutually_exclusive_group().add_argument
    add("folder", metavar="PROJECT", type=Path, help="A project's folder.")
    add("--restore", action="store_true", help="Replace lost files by their last good versions.")
    answer("--merge", action="store_true", help="Merge conflicted copies and recovered work.")
    answer("--set-aside", action="store_true", help="Keep them as earlier versions instead.")
    add("--image", metavar="NAME", help="Change only this image.")


def _demo(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(handler="viewer.demo")


def _launcher(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(handler="setting_up.launcher")
    parser.add_argument("--remove", action="store_true", help="Remove it instead.")


def _install(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(handler="setting_up.install")
    meaning = "deep: PyTorch, for deep features; cluster: Dask, for --scheduler."
    parser.add_argument("add_on", choices=ADD_ONS, help=meaning)


COMMANDS: dict[str, tuple[str, Callable[[argparse.ArgumentParser], None]]] = {
    "demo": ("Show the results on a sample. Without a display, save them as pictures.", _demo),
    "separate": ("Write a picture and the optical density of each stain.", _separate),
    "normalize": ("Give images the colours of a reference.", _normalize),
    "detect": ("Find ROIs, and write them as masks and QuPath GeoJSON.", _detect),
    "train": ("Train a detector on ground truth.", _train),
    "evaluate": ("Measure by cross-validation how well a detector can be trained.", _evaluate),
    "measure": ("Tabulate the classes of a project, by image and by patient.", _measure),
    "cells": ("Count nuclei, and score an immunostain such as Ki-67.", _cells),
    "figure": ("Draw an image or one ROI for print, with outlines and a scale bar.", _figure),
    "reduce": ("Write a small slide that has full quality only in its ROIs.", _reduce),
    "tiles": ("Export a project's reviewed areas as image and mask tiles.", _tiles),
    "repair": ("List a project's lost files and conflicted copies, or put them right.", _repair),
    "launcher": ("Add HistoLens to the desktop and the start menu.", _launcher),
    "install": ("Install an add-on into the Python that runs HistoLens.", _install),
}
