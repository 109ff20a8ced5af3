from .artefacts import Kind as Kind
from .artefacts import find_artefacts as find_artefacts
from .operations import TissueOperation as TissueOperation
from .tissue_map import TissueMap as TissueMap
from .tissue_map import map_tissue as map_tissue
