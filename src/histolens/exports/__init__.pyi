from .figures import write_figure as write_figure
from .roi_bounds import roi_near as roi_near
from .roi_bounds import rois_by_size as rois_by_size
from .training_tiles import write_tiles as write_tiles
