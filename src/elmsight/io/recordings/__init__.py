"""Videos, ROS bags and RealSense cameras."""
