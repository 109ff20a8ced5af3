from .cell_scores import CellScore as CellScore
from .counted_cells import Cells as Cells
from .counting import detect_cells as detect_cells
from .hot_spots import HotSpot as HotSpot
