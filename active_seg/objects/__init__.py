"""A segmented object in metres."""
