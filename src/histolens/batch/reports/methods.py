"""A paragraph for the methods section of a paper, and the command that repeats a run."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from histolens.annotations.measure.results import Results
from histolens.annotations.pen_rois import PEN
from histolens.annotations.study.basis import Basis
from histolens.batch.batch_parameters import Sharing, Task
from histolens.batch.recipe import Recipe, installed_versions
from histolens.cells.hot_spots import HOT_SPOT_CELLS
from histolens.cells.positivity import GRADES
from histolens.common.shell import python_command
from histolens.common.wording import counted
from histolens.rois import Detector
from histolens.rois.features.model_folders import short_name
from histolens.rois.roi_parameters import LEARNED, ONE_CLASS
from histolens.stains import StainModel, StainSettings
from histolens.stains.sets import has_counterstain
from histolens.stains.stain_parameters import ALPHA, AUTOMATIC, BAYESIAN_METHODS, BETA, GAMMA

_CITATIONS = {
    "Hidalgo-Gavira et al., 2018": "Hidalgo-Gavira N, Mateos J, Vega M, Molina R, Katsaggelos AK. "
    "Blind color deconvolution of histopathological images using a variational Bayesian approach. "
    "IEEE International Conference on Image Processing 2018:983–987.",
    "Macenko et al., 2009": "Macenko M, Niethammer M, Marron JS, et al. A method for normalizing "
    "histology slides for quantitative analysis. IEEE International Symposium on Biomedical "
    "Imaging 2009:1107–1110.",
    "Ruifrok and Johnston, 2001": "Ruifrok AC, Johnston DA. Quantification of histochemical "
    "staining by color deconvolution. Analytical and Quantitative Cytology and Histology "
    "2001;23(4):291–299.",
    "Gutiérrez et al., 2011": "Gutiérrez R, Gómez F, Roa-Peña L, Romero E. A supervised visual "
    "model for finding regions of interest in basal cell carcinoma images. Diagnostic Pathology "
    "2011;6:26.",
    "He et al., 2016": "He K, Zhang X, Ren S, Sun J. Deep residual learning for image recognition. "
    "IEEE Conference on Computer Vision and Pattern Recognition 2016:770–778.",
    "Oquab et al., 2023": "Oquab M, et al. DINOv2: learning robust visual features without "
    "supervision. arXiv:2304.07193, 2023.",
}
_ESTIMATES = {
    "bayes": "variational Bayesian blind colour deconvolution (Hidalgo-Gavira et al., 2018), with "
    "a prior that combines the image's own colours with standard stain vectors",
    "published": "variational Bayesian blind colour deconvolution as published (Hidalgo-Gavira "
    "et al., 2018)",
    "macenko": "the extremes of the optical densities in their principal plane (Macenko et al., "
    "2009)",
    "ruifrok": "colour deconvolution with fixed stain vectors (Ruifrok and Johnston, 2001)",
}
_FITTED_TO: dict[Sharing, str] = {
    "none": "Stains were modelled in each image separately.",
    "folder": "The images of each folder shared one stain model.",
    "name": "Images whose names start alike shared one stain model.",
    "group": "The images of each patient or slide shared one stain model.",
    "all": "All images shared one stain model.",
}
_TISSUE_MAP = (
    "Tissue was told from glass by its optical density, and from ink and folds by a small "
    "convolutional network. Ink, folds and unscanned areas were {}."
)
_BASES = {
    Basis.FINISHED: "drawn or reviewed by the user",
    Basis.REVIEWED_AREAS: "measured only within the areas that the user had reviewed",
    Basis.CORRECTED: "proposed automatically and corrected by the user",
    Basis.PROPOSED: "proposed automatically without review",
}


def methods_paragraph(
    task: Task, recipe: Recipe, stainings: Iterable[str] = (), bases: Iterable[str] = ()
) -> str:
    """A methods paragraph with every parameter, followed by one line for each work cited.

    `stainings` has that of each image of a finished run, to be counted in the text. `bases`
    has what the labels of each image of a project rest on, such as "corrected".

    >>> "Hidalgo-Gavira" in methods_paragraph("separate", Recipe())
    True
    """
    recipe = recipe.for_task(task)
    sentences = [f"Images were processed with HistoLens {installed_versions()['HistoLens']}."]
    if recipe.stains.stains == AUTOMATIC:
        counts = Counter(filter(None, stainings)).most_common()
        found = f" ({', '.join(f'{name} in {n:,}' for name, n in counts)})" if counts else ""
        sentences.append(f"The staining of each image was recognised from its colours{found}.")
        sentences.append("Where the colours did not tell, it was taken to be H&E.")
    if task == "detect":
        sentences.append(_TISSUE_MAP.format("never marked, nor was glass"))
        if recipe.from_pen:
            sentences.append(
                "Regions of interest were the tissue inside pen outlines on the glass."
            )
        else:
            sentences += _detection(recipe.detector or Detector.builtin())
            sentences += _fixed_colours(recipe.stains)
        sentences.append(_label_sources(Counter(bases)))
        if recipe.pixel_size_um:
            sentences.append(f"Unknown pixel sizes were taken as {recipe.pixel_size_um:g} µm.")
    else:
        if recipe.stains.method == "bayes":
            sentences.append(_TISSUE_MAP.format("left out of the estimate of the stains"))
        sentences += [*_separation(recipe.stains), _FITTED_TO[recipe.share_fit]]
        if recipe.share_fit != "none" and task == "separate":
            sentences.append("An image with another staining than the rest was modelled alone.")
        if recipe.tuned and recipe.tuned.stains != recipe.stains:
            sentences.append("In one image, the user picked the area, background or stains.")
    if reference := recipe.reference:
        vectors = "; ".join(f"{stain.name} {_numbers(stain.vector)}" for stain in reference.stains)
        sentences.append(
            f"Colours were normalized to a reference in optical density, at strength "
            f"{recipe.strength:g}: each stain was given the reference's colour, and its amount was "
            f"scaled by bounded gains that match {_matched(reference)}. Ink and unscanned areas "
            f"were not recoloured. The reference's stain vectors were: {vectors}."
        )
    return _with_citations(sentences)


def study_methods(results: Results, detector: Detector | None) -> str:
    """The same as `methods_paragraph`, for a project's results and its trained `detector`."""
    if results.cells and len(results.kinds) == 1:
        used_here = f"We used HistoLens {installed_versions()['HistoLens']}."
        tissue = _TISSUE_MAP.format("left out of all areas, as was glass")
        return _with_citations([used_here, tissue, *_cell_counting(results)])
    bases = Counter(result.basis for _, result in results.measured)
    left_out = sum(count for basis, count in bases.items() if not basis.is_pooled)
    sentences = [
        f"We measured {counted(len(results.measured) - left_out, 'image')} with HistoLens "
        f"{installed_versions()['HistoLens']}.",
        f"The classes were: {', '.join(each.name for each in results.classes)}.",
        _label_sources(bases),
        _consensus(results),
        f"Another {left_out:,} had no complete labels and were left out." if left_out else "",
    ]
    used = Counter(
        result.detector
        for _, result in results.measured
        if result.basis in (Basis.PROPOSED, Basis.CORRECTED)
    )
    if from_pen := used.pop(PEN, 0):
        where = counted(from_pen, "image")
        sentences.append(f"In {where}, the proposal was the tissue inside pen outlines.")
    for known in filter(None, (detector, Detector.builtin())):
        if used.pop(known.identity, 0):
            sentences += _detection(known)
    sentences += [
        f"The proposals in {counted(count, 'image')} came from "
        + (f"a detector with other settings or training ({name})." if name else "another source.")
        for name, count in used.items()
    ]
    sentences += [
        _TISSUE_MAP.format("left out of all areas, as was glass"),
        "The share of a class was its area on tissue divided by the area of the tissue.",
    ]
    if results.by_patient:
        sentences.append(
            "For each patient, both areas were summed over the images in which the class had been "
            "looked for: in mm², or in pixels if no pixel size was known."
        )
    if results.stains:
        sentences.append(
            f"Stains were separated in each image by {_ESTIMATES['bayes']}. Their mean optical "
            "densities were taken over each class at full resolution, on whole slides in a "
            "systematic sample of patches."
        )
    return _with_citations(sentences + _cell_counting(results))


def _consensus(results: Results) -> str:
    if len(results.readers) < 2:
        return ""
    disputed = sum(result.disputed_px > 0 for _, result in results.measured)
    left_out = f" Tissue that remained disputed, in {counted(disputed, 'image')}, was left out."
    return (
        f"Where more than one of {len(results.readers)} readers had labelled an image, their "
        f"consensus was used: what they agreed on, with any corrections.{left_out * (disputed > 0)}"
    )


def _cell_counting(results: Results) -> list[str]:
    imported = sum(each.is_imported for each in results.cells)
    found, by_hand = len(results.cells) - imported, sum(each.by_hand > 0 for each in results.cells)
    sentences = [
        f"Nuclei were found in {counted(found, 'image')} by a U-Net that was trained on TNBC and "
        "NuInsSeg (doi:10.5281/zenodo.1175282; doi:10.1038/s41597-024-03117-2)." * (found > 0),
        f"Nuclei from another program were scored in {counted(imported, 'image')}."
        * (imported > 0),
        f"Cells were corrected by hand in {counted(by_hand, 'image')}." * (by_hand > 0),
    ]
    scored = [each for each in results.cells if each.threshold]
    if thresholds := sorted({each.threshold or 0 for each in scored}):
        automatic = sum(each.is_automatic for each in scored)
        span = " to ".join(f"{each:g}" for each in sorted({thresholds[0], thresholds[-1]}))
        sentences += [
            f"A nucleus was positive if the mean optical density of its chromogen was above {span}"
            + f", a threshold set automatically in {counted(automatic, 'image')}" * (automatic > 0)
            + f". For the H-score it was 2+ above {GRADES[0]} and 3+ above {GRADES[1]}.",
            f"Intervals are Wilson's, and a hot spot is the circle of {HOT_SPOT_CELLS} cells with "
            "the highest share of positive ones.",
            "A patient's cells were pooled over their images." * bool(results.by_patient),
        ]
    return sentences


def _label_sources(bases: Mapping[Any, int]) -> str:
    counts = {words: bases[basis] for basis, words in _BASES.items() if bases.get(basis)}
    sources = [f"{words} in {counted(count, 'image')}" for words, count in counts.items()]
    return f"The labels were {'; '.join(sources)}." if sources else ""


def _with_citations(sentences: list[str]) -> str:
    paragraph = " ".join(filter(None, sentences)).replace("\n", " ")
    cited = [full for short, full in _CITATIONS.items() if short in paragraph]
    return "\n".join([paragraph, "", *cited])


def _matched(reference: StainModel) -> str:
    if reference.compartments and has_counterstain(reference.stain_set):
        return "the mean colours of nuclei and of other tissue"
    balance = ", without changing their balance in any pixel"
    is_balanced = len(reference.stains) == 2 and not has_counterstain(reference.stain_set)
    return f"the mean colour of the tissue that is rich in each stain{balance * is_balanced}"


def _names(settings: StainSettings) -> tuple[str, ...]:
    if settings.stains == AUTOMATIC:
        return "the first stain", "the second stain"
    return settings.stain_set.names


def _separation(settings: StainSettings) -> Iterator[str]:
    names = _names(settings)
    listed = "" if settings.stains == AUTOMATIC else f" ({', '.join(names)})"
    yield f"The stains{listed} were separated by {_ESTIMATES[settings.method]}."
    if settings.method in BAYESIAN_METHODS:
        values = {BETA.symbol: settings.beta} | {
            f"{parameter.symbol} ({name})": value
            for parameter in (ALPHA, GAMMA)
            for name, value in zip(names, settings.per_stain(parameter.name), strict=True)
        }
        chosen = [f"{name} = {value:.4g}" for name, value in values.items() if value is not None]
        rest = "set from each image" if settings.method == "bayes" else "those of the paper"
        if not chosen:
            yield f"The parameters β, α and γ were {rest}."
        else:
            others = f"; the others were {rest}" if len(chosen) < len(values) else ""
            yield f"The parameters were {', '.join(chosen)}{others}."
    yield from _fixed_colours(settings)


def _fixed_colours(settings: StainSettings) -> Iterator[str]:
    for name, vector in zip(_names(settings), settings.per_stain("vectors"), strict=True):
        if vector is not None:
            yield f"The vector of {name} was fixed at {_numbers(vector)}."
    if settings.white is not None:
        yield f"The background was fixed at RGB {_numbers(settings.white)}."


def _detection(detector: Detector) -> Iterator[str]:
    classes = f" ({', '.join(detector.classes)})" if detector.classes != ONE_CLASS else ""
    yield f"Regions of interest{classes} were detected {_detection_method(detector)}."
    origin = "trained on annotated images" if detector.is_trained else "the built-in one"
    size = f" of {detector.pixel_size_um:.3g} µm per pixel" if detector.pixel_size_um else ""
    yield f"The detector ({detector.identity}) was {origin}{size}."
    sizes = [1 / each.source.zoom for each in detector.networks if each.source.kind != "tokens"]
    if len(sizes) > 1:
        listed = " and ".join(f"{size:g}" for size in sizes)
        yield f"A pattern search on held-out images chose to work at scales of {listed}."
    settings = detector.settings
    used = {"threshold", "region_size", "smoothing"}
    used |= {"region_weight", "region_scale", "region_blur"} if settings.region_weight else set()
    yield f"Its settings were: {_listed(settings.model_dump(include=used))}."
    if settings.class_thresholds:
        yield f"The thresholds of the classes were: {_listed(settings.class_thresholds)}."
    for name in detector.classes if settings.class_weights else ONE_CLASS:
        weights = {key: weight for key, weight in settings.weights_of(name).items() if weight}
        if weights.keys() != {LEARNED}:
            whose = f" for {name}" if settings.class_weights else ""
            yield f"The weights of its maps{whose} were: {_listed(weights) or 'all 0'}."


def _detection_method(detector: Detector) -> str:
    if detector.features == "published":
        return "with a supervised model of visual attention (Gutiérrez et al., 2011)"
    if not detector.is_trained:
        return "as tissue that is crowded with nuclei, by a fixed rule"
    attention = ", and on Itti's saliency maps and local entropy (Gutiérrez et al., 2011)"
    has_attention = detector.networks[0].source.kind == "attention"
    method = (
        f"by a neural network on stain, texture and context features{attention * has_attention}"
    )
    if detector.unet:
        method += ", averaged with a U-Net fine-tuned from ResNet-18 (He et al., 2016)"
    if detector.model:
        name = short_name(detector.model)
        cited = " (Oquab et al., 2023)" if "dinov2" in name.lower() else ""
        pin = f" (weights' SHA-256 {detector.model_pin.sha256[:12]})" if detector.model_pin else ""
        method += f", averaged with networks on the frozen features of {name}{cited}{pin}"
    return method


def _listed(values: dict[str, float]) -> str:
    return ", ".join(f"{name.replace('_', ' ')} {value:.3g}" for name, value in values.items())


def _numbers(values: Iterable[float]) -> str:
    return f"({', '.join(f'{value:.4g}' for value in values)})"


def replay_command(
    task: Task, inputs: Iterable[Path], out: Path, recipe: Path, groups: Path | None = None
) -> str:
    """The command line of a run, quoted for this system's shell."""
    options = {"--recipe": recipe, "--out": out, "--groups": groups}
    words = [task, *(str(path.absolute()) for path in inputs)]
    for option, path in options.items():
        words += [option, str(path.absolute())] if path else []
    return python_command("histolens", *words)
