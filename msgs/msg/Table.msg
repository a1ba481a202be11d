# The part of a level surface that has been seen, where objects stand or stood. Metres, in the map's frame.
uint32 id
geometry_msgs/Pose pose              # of the middle of its top, with z up
geometry_msgs/Vector3 size           # along x and y; z is 0
