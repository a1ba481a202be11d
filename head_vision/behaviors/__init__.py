"""What `head_behavior` does with the head: teaching, inspecting, exploring and watching."""
