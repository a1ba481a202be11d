# The fixated object in one image. Metres, in header.frame_id.
std_msgs/Header header
uint32 fixation_id
bool found                  # false: nothing is there, or it was lost; only reason and the plane then count
string reason               # why there is no object
uint32 id                   # stays the same while the object is followed
bool settled                # the outline has stopped changing
bool pending                # the mask model has not answered yet
float64 confidence          # the probability that the mask's IoU is 0.75 or more
geometry_msgs/Point centroid      # of the visible surface
float64[9] covariance             # of the centroid's error, row-major
geometry_msgs/Pose box_pose       # z is the plane's normal, x the longer level side
geometry_msgs/Vector3 box_size
bool has_plane
float64[4] plane            # a x + b y + c z + d = 0, with the unit normal towards the camera
