"""Checks a robot before the first launch, and names each cure. It only listens."""
