"""Controls that several widgets use."""

import gc

# Importing the first widget can set off a full collection. `FewerPauses` takes over from here.
gc.freeze()
