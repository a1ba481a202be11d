"""Pictures, scores and the report page."""
