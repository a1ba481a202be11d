"""From a pair of raw images to metric disparity."""
