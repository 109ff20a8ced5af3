from .annotation_files import read_annotations as read_annotations
from .annotation_files import write_annotations as write_annotations
from .hand_edits import with_outlines as with_outlines
from .mask_files import check_mask_size as check_mask_size
from .outlines import Outlines as Outlines
