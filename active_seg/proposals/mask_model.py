"""A pretrained network of the SAM 2 family, which outlines what a prompt points at."""

import os
import sys
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

import cv2
import numpy as np

from head_core import InputError

# A fifth of the pixels that it was trained on. At this size its attention windows need no padding.
SIDE = 448
MEAN, DEVIATION = np.array([(123.675, 116.28, 103.53), (58.395, 57.12, 57.375)], np.float32)  # ImageNet's
INSTALL = "pip install 'head_vision[mask-model]'"
T = TypeVar("T")


@dataclass(frozen=True)
class Crop:
    """A square of an image, as the model has encoded it. That is most of the model's work."""

    square: tuple[int, int, int]  # left, top and side, in pixels
    embeddings: Any


@dataclass(frozen=True)
class Outlines:
    """The model's answers for one crop."""

    square: tuple[int, int, int]
    logits: np.ndarray  # (mask, y, x), positive inside
    scores: np.ndarray  # the model's own estimate of each one's IoU


class MaskModel:
    def __init__(self, name: str) -> None:
        """`name` is that of a model on the Hugging Face hub, or a folder."""
        try:
            import torch
            import transformers
        except ModuleNotFoundError as error:
            raise InputError(f"mask_model needs {error.name}. Install it with: {INSTALL}") from None
        self._torch = torch
        # Without instructions of its own for bfloat16, a processor is far slower with it.
        self._type = torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32
        transformers.logging.disable_progress_bar()
        try:
            stored = transformers.Sam2Config.get_config_dict(name)[0]
            if stored.get("model_type") not in ("sam2", "sam2_video"):
                raise ValueError(f"its model_type is {stored.get('model_type')!r}, and not SAM 2's")
            config = transformers.Sam2Config.from_dict(stored | {"model_type": "sam2"})
            config.vision_config.backbone_feature_sizes = [[SIDE // stride] * 2 for stride in (4, 8, 16)]
            config.prompt_encoder_config.image_size = SIDE
            self._network: Any = transformers.Sam2Model.from_pretrained(
                name, config=config, dtype=self._type, use_safetensors=True
            )
        except (OSError, ValueError) as error:
            raise InputError(f"cannot load the mask model {name!r}: {str(error).splitlines()[0]}") from None

    def encode(self, image: np.ndarray, square: tuple[int, int, int]) -> Crop:
        torch, (left, top, side) = self._torch, square
        crop = image[max(top, 0) : top + side, max(left, 0) : left + side]
        before = max(-top, 0), max(-left, 0)
        margins = before[0], side - before[0] - crop.shape[0], before[1], side - before[1] - crop.shape[1]
        crop = cv2.copyMakeBorder(crop, *margins, cv2.BORDER_CONSTANT, value=MEAN.tolist())
        crop = cv2.resize(
            crop, (SIDE, SIDE), interpolation=cv2.INTER_AREA if side > SIDE else cv2.INTER_CUBIC
        )
        pixels = torch.from_numpy((crop - MEAN) / DEVIATION).permute(2, 0, 1)[None].to(self._type)
        with torch.inference_mode():
            return Crop(square, self._network.get_image_embeddings(pixels))

    def outline(self, crop: Crop, points: np.ndarray, inside: np.ndarray, boxes: np.ndarray) -> Outlines:
        """Three masks for the points alone, and then one for the points with each box.

        `points` are (n, 2), of which those that are `inside` belong to the object. `boxes` are (n, 2, 2).
        """
        torch, (left, top, side), embedded = self._torch, crop.square, crop.embeddings
        at, corners = (
            torch.from_numpy(np.float32((each - (left, top)) * SIDE / side)) for each in (points, boxes)
        )
        kinds = torch.from_numpy(inside.astype(np.int32))
        with torch.inference_mode():
            answers = [
                self._network(
                    image_embeddings=embedded, input_points=at[None, None], input_labels=kinds[None, None]
                ),
                self._network(
                    image_embeddings=embedded,
                    input_points=at.repeat(1, len(boxes), 1, 1),
                    input_labels=kinds.repeat(1, len(boxes), 1),
                    input_boxes=corners.reshape(1, -1, 4),
                    multimask_output=False,
                ),
            ]
        logits = torch.cat([each.pred_masks.flatten(0, 2) for each in answers])
        scores = torch.cat([each.iou_scores.flatten() for each in answers])
        return Outlines(crop.square, logits.float().numpy(), scores.float().numpy())


load_mask_model = cache(MaskModel)  # segmenters share one copy of the weights


def in_background(work: Callable[..., T], *arguments: object) -> Future[T]:
    """On one thread for all segmenters, which gives way to the others."""
    return _worker().submit(work, *arguments)


@cache
def _worker() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(1, "mask_model", _give_way)


def _give_way() -> None:
    import torch

    torch.set_num_threads(1)
    if sys.platform == "linux":  # elsewhere it would slow the whole process
        os.nice(10)
