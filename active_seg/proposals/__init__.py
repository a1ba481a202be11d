"""Where EM starts on a frame: the paper's ball, or regions of the scene's shape."""
