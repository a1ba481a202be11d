"""Where the fixated object has gone, from its motion and its appearance."""
