# What is new in one image. The header is the image's.
std_msgs/Header header
HeadPose pose
ForegroundRegion[] regions  # largest first
