"""Seeds, state, copies and repeated sampling. Loading and invoking a model imports none of it."""
