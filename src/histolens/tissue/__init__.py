"""What is glass, tissue, ink, a fold or unscanned, and how evenly an image is lit."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
