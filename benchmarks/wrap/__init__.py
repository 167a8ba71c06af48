"""A wrapped LightGBM beside the bare one."""
