"""Cuts a view into superpixels, and merges them into ever larger regions by a fitted model."""
