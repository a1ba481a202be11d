"""What a user would build from OpenCV for each job."""

import cv2
import numpy as np

from active_seg.proposals.mask_model import DEVIATION, MEAN
from active_seg.stereo.row_filling import fill_holes


def sgbm(lowest, count, mode=cv2.STEREO_SGBM_MODE_SGBM_3WAY):
    """By default in its fastest mode."""
    matcher = cv2.StereoSGBM_create(lowest, count, 3, 72, 288, 1, 15, 10, 100, 2, mode)

    def match(pair):
        # Padded, or it leaves out a margin as wide as the range.
        margins = max(lowest + count, 0), max(-lowest, 0)
        return matcher.compute(
            *(
                cv2.copyMakeBorder(
                    cv2.cvtColor(each, cv2.COLOR_RGB2GRAY), 0, 0, *margins, cv2.BORDER_REPLICATE
                )
                for each in pair
            )
        )

    return match


def best_sgbm(pair, count):
    """With all eight paths: the matches, and those with their holes filled from the background."""
    steps = sgbm(0, count, cv2.STEREO_SGBM_MODE_HH)(pair)[:, count:]
    matches = np.where(steps < 0, np.float32(np.nan), steps / np.float32(16))
    return matches, fill_holes(matches)


def grabcut(image):
    """One iteration, from a box of half the height around the middle."""
    height, width = image.shape[:2]
    box = width // 2 - height // 4, height // 4, height // 2, height // 2
    mask = np.zeros((height, width), np.uint8)
    models = (np.zeros((1, 65)), np.zeros((1, 65)))
    cv2.grabCut(image, mask, box, *models, 1, cv2.GC_INIT_WITH_RECT)
    return lambda frame: cv2.grabCut(frame, mask.copy(), box, *models, 1, cv2.GC_EVAL)


def sift(views):
    """SIFT, a k-d forest over all views, and a RANSAC homography to the view with most matches."""
    detector = cv2.SIFT_create(contrastThreshold=0.02)

    def describe(image):
        points, descriptors = detector.detectAndCompute(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), None)
        return cv2.KeyPoint_convert(points), descriptors

    pixels, descriptors = zip(*map(describe, views), strict=True)
    owners = np.repeat(np.arange(len(views)), [len(each) for each in pixels])
    pixels = np.concatenate(pixels)
    forest = cv2.flann_Index(np.concatenate(descriptors), {"algorithm": 1, "trees": 4})

    def locate(image):
        seen, described = describe(image)
        nearest = forest.knnSearch(described, 1, params={"checks": 32})[0].ravel()
        best = owners[nearest] == np.bincount(owners[nearest]).argmax()
        return cv2.findHomography(seen[best], pixels[nearest[best]], cv2.RANSAC, 3)

    return locate


def align_and_subtract(view):
    """Against one stored view: a shift by ECC, a gain, a threshold and a closing."""
    stored = cv2.cvtColor(view, cv2.COLOR_RGB2GRAY)

    def detect(image):
        shift = cv2.findTransformECC(
            cv2.cvtColor(image, cv2.COLOR_RGB2GRAY),
            stored,
            np.eye(2, 3, dtype="f4"),
            cv2.MOTION_TRANSLATION,
            (3, 15, 1e-3),
        )[1]
        moved = cv2.warpAffine(view, shift, stored.shape[::-1], flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
        change = cv2.absdiff(
            image, cv2.convertScaleAbs(moved, alpha=image[::8, ::8].mean() / moved[::8, ::8].mean())
        )
        return cv2.morphologyEx(
            cv2.inRange(cv2.medianBlur(cv2.cvtColor(change, cv2.COLOR_RGB2GRAY), 5), 25, 255),
            cv2.MORPH_CLOSE,
            np.ones((7, 7)),
        )

    return detect


def whole_image_sam(name, bfloat16):
    """SAM 2 as its makers run it: the whole image at 1024 pixels, one click, and its best-rated mask."""
    import torch
    from transformers import Sam2Model

    kind = torch.bfloat16 if bfloat16 else torch.float32
    network = Sam2Model.from_pretrained(name, dtype=kind)

    @torch.inference_mode()
    def encode(image):
        pixels = (cv2.resize(image, (1024, 1024)) - MEAN) / DEVIATION
        embedded = network.get_image_embeddings(torch.from_numpy(pixels).permute(2, 0, 1)[None].to(kind))

        @torch.inference_mode()
        def click(pixel):
            at = torch.tensor(1024 * pixel / image.shape[1::-1], dtype=torch.float32)[None, None, None]
            answer = network(image_embeddings=embedded, input_points=at)
            best = answer.pred_masks[0, 0, answer.iou_scores.argmax()].float().numpy()
            return cv2.resize(best, image.shape[1::-1]) > 0

        return click

    return encode
