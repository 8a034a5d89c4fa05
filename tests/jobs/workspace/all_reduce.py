"""Sums rank + 1 over all ranks, and prints what this rank knows as one line of JSON."""

import json
import os
import sys

import torch
import torch.distributed as dist

on_gpu = torch.cuda.is_available()
if on_gpu:
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
dist.init_process_group("nccl" if on_gpu else "gloo")
total = torch.tensor([dist.get_rank() + 1.0], device="cuda" if on_gpu else "cpu")
dist.all_reduce(total)
report = {"rank": dist.get_rank(), "sum": total.item(), "device": total.device.type, "argv": sys.argv[1:]}
report.update(host=os.uname().nodename, uid=os.getuid(), cwd=os.getcwd(), cpus=sorted(os.sched_getaffinity(0)))
report.update(
    note=os.environ.get("NOTE"),
    pci=f"{torch.cuda.get_device_properties(total.device).pci_bus_id:02x}" if on_gpu else "",
)
os.write(1, f"REPORT {json.dumps(report)}\n".encode())
dist.barrier()
dist.destroy_process_group()
