"""Language models: training, mixing, pruning, storing and compiling."""
