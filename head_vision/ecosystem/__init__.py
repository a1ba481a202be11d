"""Joins the suite to TF and to the types of other packages. Only its nodes need ROS."""
