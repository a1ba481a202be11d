"""The names and lengths that drivers and calibration tools give to three lens models."""

import re
from collections.abc import Iterable

from head_core.errors import InputError

COEFFICIENTS = {"plumb_bob": (4, 5, 8), "rational_polynomial": (8, 12, 14), "equidistant": (4,)}
SPELLINGS = {
    "plumb_bob": ("", "brown_conrady", "brown", "radtan", "radial_tangential", "opencv", "pinhole"),
    "rational_polynomial": ("rational", "full_opencv"),
    "equidistant": ("equi", "fisheye", "opencv_fisheye", "kannala_brandt", "kannala_brandt4", "kb4"),
}
# Their formulas are others, which matters only if a coefficient is not zero.
ONLY_WITH_ZEROS = ("none", "inverse_brown_conrady", "modified_brown_conrady")


def standard_form(model: str, coefficients: Iterable[float]) -> tuple[str, tuple[float, ...]]:
    """ROS's name of the model, and the coefficients with zeros added or dropped to a length that it has."""
    name, values = re.sub(r"[\s_-]+", "_", model.strip().lower()), tuple(coefficients)
    if name in ONLY_WITH_ZEROS:
        if any(values):
            raise InputError(f"the distortion model {model!r} is supported only with coefficients of zero")
        return "plumb_bob", ()
    name = next((standard for standard, others in SPELLINGS.items() if name in others), name)
    if name not in COEFFICIENTS or len(values) in COEFFICIENTS[name]:
        return name, values
    used = max((index + 1 for index, value in enumerate(values) if value), default=0)
    if name == "plumb_bob" and used > max(COEFFICIENTS[name]):
        name = "rational_polynomial"
    length = next((each for each in COEFFICIENTS[name] if each >= used), len(values))
    return name, (*values, *[0.0] * length)[:length]
