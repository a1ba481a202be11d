"""Björkman and Kragic's scene models and Markov field, on a grid of cells."""
