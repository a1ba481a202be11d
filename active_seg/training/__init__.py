"""Fits the models that merge regions and score proposals. Only `head-vision train-segmenter` needs it."""
