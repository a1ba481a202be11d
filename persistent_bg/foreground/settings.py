"""The detector's settings."""

from pathlib import Path
from typing import Literal, Self

from pydantic import model_validator

from head_core.settings import Settings, setting
from persistent_bg.foreground import features, paper_features
from persistent_bg.foreground.random_field import Weights

SHIPPED = Path(__file__).parent.parent / "weights"
FEATURES = {"default": features, "paper": paper_features}


class ForegroundSettings(Settings):
    preset: Literal["default", "paper"] = setting(
        "default", "`paper` is Duhon et al.'s comparison as published."
    )
    weights: str = setting("", "A file from `head-vision train`. Empty: the shipped weights of the preset.")
    local_matching: bool = setting(
        True, "The `paper` preset's search within 3×3 pixels. The default warps by depth."
    )
    smallest_region: float = setting(0.0006, "Smaller regions are dropped, as a share of the image.", 0, 0.5)
    activity_prior: float = setting(0.2, "The most log odds by which the activity map sways a cell.", 0, 2)

    @model_validator(mode="after")
    def _check_weights(self) -> Self:
        if self.weights:
            self.load_weights()
        return self

    def load_weights(self) -> Weights:
        path = Path(self.weights).expanduser() if self.weights else SHIPPED / f"{self.preset}.json"
        return Weights.load(path, FEATURES[self.preset].NAMES, FEATURES[self.preset].EDGE_NAMES)
