# Where a parallel gripper fits around an object.
geometry_msgs/Point centre        # between the fingers
geometry_msgs/Vector3 direction   # in which they close
float64 width                     # of the object there
