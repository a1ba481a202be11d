"""Timings and accuracy tables. Run `python -m bench --help`."""
