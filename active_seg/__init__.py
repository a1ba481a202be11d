"""Stereo, and the segmentation of a fixated object in 3D."""

from active_seg.rectification import StereoRig
from active_seg.segmenter import FixationSegmenter
from active_seg.stereo import StereoMatcher

__all__ = ["FixationSegmenter", "StereoMatcher", "StereoRig"]
