# The frame in which an object's outline has settled, with all that the object map needs of it.
ObjectHypothesis object     # its header is the frame's
uint32 width
uint32 height
float64[4] intrinsics       # fx, fy, cx and cy. The image has no distortion
float64 baseline
float64 vergence_error      # standard deviation, in radians
uint8[] image               # RGB
float32[] disparity         # f b / Z, and NaN where it is unknown
uint8[] mask
float32[] points            # x, y, z of each of the object's
uint8[] colours             # theirs
