"""Every rule that chooses a model, a level or a tool. Pure: no I/O, no clock, standard library only."""
