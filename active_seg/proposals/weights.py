"""The fitted models, and their file."""

from dataclasses import dataclass, fields
from functools import lru_cache
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from active_seg.regions.trees import DEPTH, Trees, sigmoid
from head_core import InputError

SHIPPED = Path(__file__).parent.parent / "weights" / "segmenter.npz"
FORMAT = 1  # rises when a feature changes


@dataclass(frozen=True)
class Scorer:
    trees: Trees  # the log odds of a candidate's IoU
    calibration: np.ndarray  # a logistic model of whether the winner's IoU is 0.75 or more

    def confidence(self, evidence: np.ndarray) -> float:
        return float(sigmoid(evidence @ self.calibration))


@dataclass(frozen=True)
class Weights:
    superpixel_merging: Trees
    region_merging: Trees
    scorer: Scorer
    mask_model_scorer: Scorer  # for when a mask model's outlines compete
    objectness: Trees  # of a region: the log odds of the share of it that shows objects
    listing: Trees  # of a proposal that nobody clicked on: the log odds of its IoU with any object

    def save(self, path: Path) -> None:
        scorers = self.scorer, self.mask_model_scorer
        models = (
            self.superpixel_merging,
            self.region_merging,
            *(each.trees for each in scorers),
            self.objectness,
            self.listing,
        )
        arrays = {
            f"{name}_{index}": array
            for index, model in enumerate(models)
            for name, array in vars(model).items()
        }
        arrays |= {f"calibration_{index}": each.calibration for index, each in enumerate(scorers)}
        with path.open("wb") as file:  # given a name, NumPy would add its own ending
            np.savez_compressed(file, format=np.array(FORMAT), **arrays)


def load_weights(path: str = "") -> Weights:
    file = Path(path) if path else SHIPPED
    return _load(file, file.stat().st_mtime_ns)


@lru_cache(4)
def _load(path: Path, _modified: int) -> Weights:
    try:
        with np.load(path) as stored:
            if stored["format"] != FORMAT:
                raise ValueError(f"their format is {stored['format']}, and this version reads {FORMAT}")
            models = [
                Trees(*(stored[f"{part.name}_{index}"] for part in fields(Trees))) for index in range(6)
            ]
            scorers = [Scorer(models[2 + index], stored[f"calibration_{index}"]) for index in range(2)]
            for model in models:
                if not model.features.shape == model.thresholds.shape == (
                    len(model.leaves),
                    DEPTH,
                ) or model.leaves.shape[1:] != (2**DEPTH,):
                    raise ValueError("their trees have the wrong shape")
            return Weights(models[0], models[1], scorers[0], scorers[1], models[4], models[5])
    except (ValueError, KeyError, TypeError, EOFError, BadZipFile) as error:
        raise InputError(f"{path} holds no weights from `head-vision train-segmenter`: {error}") from None
