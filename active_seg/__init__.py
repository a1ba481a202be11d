from active_seg.stereo import StereoMatcher
