# What is new in one image. The header is the image's.
std_msgs/Header header
HeadPose pose
string reason               # why the image, or a part of it, is unknown; empty if all of it is known
ForegroundRegion[] regions  # largest first
