"""The head's joints from one image."""
