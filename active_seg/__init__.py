"""Stereo, the segmentation of unknown objects in 3D, and a map of them."""

from active_seg.fixation_segmenter import FixationSegmenter
from active_seg.objects.object_map import ObjectMap
from active_seg.scene_segmenter import SceneSegmenter
from active_seg.stereo.matcher import StereoMatcher
from active_seg.stereo.rectification import StereoRig

__all__ = ["FixationSegmenter", "ObjectMap", "SceneSegmenter", "StereoMatcher", "StereoRig"]
