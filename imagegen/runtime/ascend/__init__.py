"""Ascend: HCCL rank tables, the variables of each device, and logs."""
