"""Objects in metres: as one view shows them, and as a map fuses them over many."""
