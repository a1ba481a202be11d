"""From a sweep of the head, or from a recording, to a store."""
