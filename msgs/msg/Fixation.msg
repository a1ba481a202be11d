# Where the head looks. Latched. It applies to images exposed at or after header.stamp.
std_msgs/Header header
uint32 id                   # changes with every new fixation
bool released               # the head is on its way elsewhere; point means nothing
geometry_msgs/Point point   # metres, in header.frame_id
