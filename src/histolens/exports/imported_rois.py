"""The ROIs of an annotation file, as labels that can be drawn or kept."""

from histolens.annotations.exchange.hand_edits import with_outlines
from histolens.annotations.exchange.outlines import Outlines, hex_colours
from histolens.annotations.labels.annotation import Annotation
from histolens.annotations.labels.classes import ClassList
from histolens.annotations.study.basis import label_downsample
from histolens.common.errors import HistoLensError
from histolens.common.progress import Progress, no_progress
from histolens.slides import Slide


def labels_from(outlines: Outlines, slide: Slide, progress: Progress = no_progress) -> Annotation:
    """The classes that count as ROI, with their names and colours. `outlines` are `on` `slide`."""
    if not (names := outlines.roi_classes):
        raise HistoLensError("These annotations have no ROIs.")
    classes = ClassList.of(hex_colours({name: outlines.colours[name] for name in names}))
    blank = Annotation(slide.shape, label_downsample(slide, None), classes)
    return with_outlines(blank, outlines, names, "", progress)
