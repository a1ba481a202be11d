"""The detector's settings."""

from pathlib import Path
from typing import ClassVar, Literal, Self

import numpy as np
from pydantic import model_validator

from head_core.settings import Settings, setting
from persistent_bg.foreground import features, paper_features, verification
from persistent_bg.foreground.random_field import Weights
from persistent_bg.foreground.zones import parse_zones

SHIPPED = Path(__file__).parent.parent / "weights"
FEATURES = {"default": features, "paper": paper_features}


class ForegroundSettings(Settings):
    presets: ClassVar = {"paper": {"smallest_region": 0.0006}}

    preset: Literal["default", "paper"] = setting(
        "default", "`paper` is Duhon et al.'s comparison as published."
    )
    weights: str = setting("", "A file from `head-vision train`. Empty: the shipped weights of the preset.")
    region_weights: str = setting("", "A file from `head-vision train-regions`. Empty: the shipped one.")
    local_matching: bool = setting(
        True, "The `paper` preset's search within 3×3 pixels. The default warps by depth."
    )
    sensitivity: float = setting(0.5, "Higher finds fainter things, and raises more false alarms.", 0, 1)
    ignore: str = setting(
        "",
        "Zones that count as unknown, separated by `;`. Each is four numbers: azimuth from and to, and "
        "elevation from and to, in degrees left and up.",
    )
    smallest_region: float = setting(0.0002, "Smaller regions are dropped, as a share of the image.", 0, 0.5)
    activity_prior: float = setting(0.2, "The most log odds by which the activity map sways a cell.", 0, 2)

    @model_validator(mode="after")
    def _check(self) -> Self:
        parse_zones(self.ignore)
        if self.weights:
            self.load_weights()
        if self.region_weights:
            self.load_region_weights()
        return self

    def load_region_weights(self) -> np.ndarray:
        return verification.load_weights(Path(self.region_weights or SHIPPED / "regions.json").expanduser())

    def load_weights(self) -> Weights:
        path = Path(self.weights).expanduser() if self.weights else SHIPPED / f"{self.preset}.json"
        return Weights.load(path, FEATURES[self.preset].NAMES, FEATURES[self.preset].EDGE_NAMES)
