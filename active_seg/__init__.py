"""Stereo, and the segmentation of a fixated object in 3D."""

from active_seg.fixation_segmenter import FixationSegmenter
from active_seg.stereo.matcher import StereoMatcher
from active_seg.stereo.rectification import StereoRig

__all__ = ["FixationSegmenter", "StereoMatcher", "StereoRig"]
