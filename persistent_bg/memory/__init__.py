"""The remembered room: its file, its keyframes with their depth, and how they are kept up to date."""
