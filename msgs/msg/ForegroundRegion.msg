# One connected piece of foreground.
uint32 x                    # bounding box in pixels
uint32 y
uint32 width
uint32 height
uint32 area                 # pixels of the mask
geometry_msgs/Vector3 direction   # unit vector from the camera to its centre, in the head's base frame
uint32 id                   # from 1; the same across frames and saccades
float64 age                 # seconds since it was first seen
string kind                 # moving, appeared (still, and new) or removed (still, and missing from the room)
