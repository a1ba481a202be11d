# One connected piece of foreground.
uint32 x                    # bounding box in pixels
uint32 y
uint32 width
uint32 height
uint32 area                 # pixels of the mask
geometry_msgs/Vector3 direction   # unit vector from the camera to its centre, in the head's base frame
