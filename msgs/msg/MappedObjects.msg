# The whole map, after the view of this stamp.
std_msgs/Header header
geometry_msgs/Pose base_pose         # of the head's base, in header.frame_id
MappedObject[] objects
ObjectChange[] changes               # the last 100, oldest first
Table[] tables
