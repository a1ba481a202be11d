"""Tells the errors that have a cause outside from our own defects."""

import cv2


class InputError(ValueError):
    """What was handed in cannot be used. The message names the cause."""


def explain(error: BaseException) -> str | None:
    """The cause in one line, or None for a defect of ours, which needs its traceback."""
    if isinstance(error, InputError | OSError):
        return str(error) or type(error).__name__
    if isinstance(error, MemoryError) or (isinstance(error, cv2.error) and _is_out_of_memory(error)):
        return "there is not enough memory for this input; use smaller images, or allow more memory"
    return None


def _is_out_of_memory(error: Exception) -> bool:
    return "Insufficient memory" in str(error) or "bad_alloc" in str(error)
