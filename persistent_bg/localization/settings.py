"""The localizer's settings."""

from typing import Literal

from head_core.settings import Settings, setting


class LocalizationSettings(Settings):
    preset: Literal["default", "paper"] = setting(
        "default", "`paper` is SIFT with Duhon et al.'s interpolation."
    )
    least_share: float = setting(
        0.25, "Share of a stored view's structure that the image must confirm.", 0.1, 1
    )
    least_certainty: float = setting(
        0.8, "That share times the confirmed tiles, out of 64, that are more than a line.", 0.1, 32
    )
    largest_error: float = setting(
        0.004, "No answer if a joint's standard deviation is larger, in radians.", 1e-5, 1
    )
