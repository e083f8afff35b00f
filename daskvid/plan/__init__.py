"""Selection and splits, as pure functions of an index."""
