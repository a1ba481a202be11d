"""What is new in an image."""
