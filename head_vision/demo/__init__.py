"""The whole suite on a simulated head, scored against the simulator's truth."""
