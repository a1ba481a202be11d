"""The segmenter's settings, and the paper's values for them."""

from typing import Any, ClassVar, Literal, Self

from pydantic import model_validator

from head_core.errors import InputError
from head_core.settings import Settings, setting


class SegmentationSettings(Settings):
    preset: Literal["default", "paper"] = setting(
        "default", "`paper` is Björkman and Kragic's model as published."
    )
    surface: bool = setting(True, "Model the supporting plane.")
    disparity: bool = setting(True, "Use disparity after the start-up.")
    colour: bool = setting(True, "Use the colour histograms, and the image in the proposals.")
    memory: bool = setting(True, "Carry the models from frame to frame. Off: every frame starts anew.")
    shape: bool = setting(True, "Start from the best of several proposals. Off: from the paper's ball.")
    mask_model: str = setting(
        "",
        "A SAM 2 model whose masks compete with the others: its name on the Hugging Face hub, or a folder.",
    )
    wait_for_mask_model: bool = setting(True, "Off: its answer joins a later frame. A live node never waits.")
    weights: str = setting("", "A file from `head-vision train-segmenter`. Empty: the shipped one.")
    cell_size: float = setting(
        0.0026, "Side of a cell at the fixation's depth, in metres. 0: one pixel.", 0, 0.05
    )
    largest_object: float = setting(0.7, "Anything longer is no object, in metres.", 0.02, 100)
    iterations: int = setting(2, "EM iterations for each frame.", 1, 50)
    sweeps: int = setting(2, "Belief propagation sweeps for each EM iteration.", 1, 50)
    edge_weight: float = setting(3.0, "Cost of unequal labels on a plain surface.", 0, 100)
    brightness_bins: int = setting(4, "Brightness bins beside the 10×10 of hue and saturation.", 1, 16)
    histogram_variance: float = setting(1e-5, "Variance of a histogram bin from frame to frame.", 1e-12, 1)
    covariance_memory: float = setting(
        0.05, "Weight of the last frame's covariances, in images' worth of pixels.", 0, 100
    )

    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "paper": {
            "shape": False,
            "cell_size": 0.0,
            "iterations": 5,
            "edge_weight": 50.0,
            "brightness_bins": 1,
            "covariance_memory": 1.0,
        }
    }

    @property
    def uses_proposals(self) -> bool:
        return self.shape and self.disparity

    @model_validator(mode="after")
    def _check_mask_model(self) -> Self:
        if self.mask_model and not (self.uses_proposals and self.colour):
            raise InputError(
                "mask_model needs shape, colour and disparity, so it does not go with the paper's preset"
            )
        return self


_FIELDS: dict[str, Any] = SegmentationSettings.model_fields


class SceneSegmenterSettings(Settings):
    """Those that have a meaning for a whole scene, in one frame."""

    mask_model: str = _FIELDS["mask_model"]
    weights: str = _FIELDS["weights"]
    cell_size: float = _FIELDS["cell_size"]
    largest_object: float = _FIELDS["largest_object"]
