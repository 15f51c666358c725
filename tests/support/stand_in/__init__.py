"""A stand-in for CUDA and MPS, for machines that have neither. It is not a GPU.

Numbers stay on the CPU, and each storage is labelled with a device. It refuses what those devices
refuse, replays graphs, breaks a context for good, and follows lamaudit into its workers. It cannot
show a kernel's rounding, autocast, a race, memory or speed, and it checks no backward pass.
"""
