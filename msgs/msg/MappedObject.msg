# One object of the map. Metres, in the map's frame.
uint32 id                   # stays the same while the object is there, and when it is moved
float64 confidence          # the mean of its sightings', in which a view that missed it counts as 0
builtin_interfaces/Time first_seen   # at this place
builtin_interfaces/Time last_seen
geometry_msgs/Point centroid         # of the surface that has been seen
float64[9] covariance                # of its error, row-major
geometry_msgs/Point gaze_point       # on its surface, to fixate
geometry_msgs/Pose box_pose          # with the hidden side. x is the longer level side, and z is up unless it leans
geometry_msgs/Vector3 box_size
string shape                         # box, cylinder, sphere, vessel or other
geometry_msgs/Pose shape_pose        # z is the axis of a cylinder or a vessel
geometry_msgs/Vector3 shape_size     # for those: diameter, diameter, height
GraspAxis[] grasp_axes               # the narrowest first
int32 rests_on                       # an object's id; 0: the plane; -1: unknown
bool has_plane
float64[4] plane                     # a x + b y + c z + d = 0, with the unit normal up
float32[] vertices                   # of a closed mesh: x, y, z of each
uint32[] triangles                   # three vertices each, anticlockwise from outside
