"""A host's own children, from their start to what the parent is told. It is the same for every host."""
