"""Keeps the remembered room up to date."""
