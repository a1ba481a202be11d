"""What lies around the object: its supporting plane, and what to look at next."""
