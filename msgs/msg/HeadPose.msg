# The head's joints as one image shows them. The header is the image's.
std_msgs/Header header
bool found                  # false: unsure; only reason is then filled
string reason               # why it is unsure
string[] name               # the joints that vision solves
float64[] position          # radians
float64[] covariance        # row-major, in the order of name
geometry_msgs/Pose camera   # the camera's optical frame in the head's base frame
float64 zoom                # the focal length against that of the store's camera; 0 reads as 1
