"""Train a small model across all ranks with DeepSpeed's CPUAdam. Fails unless the loss falls."""

import gc
import sys

import torch
import torch.distributed as dist
from deepspeed.ops.adam import DeepSpeedCPUAdam

STEPS = 60


def train(rank, world):
    torch.manual_seed(0)
    teacher = torch.nn.Linear(16, 1)
    model = torch.nn.Sequential(torch.nn.Linear(16, 64), torch.nn.ReLU(), torch.nn.Linear(64, 1))
    model = torch.nn.parallel.DistributedDataParallel(model)
    optimizer = DeepSpeedCPUAdam(model.parameters(), lr=0.01)

    torch.manual_seed(1 + rank)  # each rank sees its own data
    for step in range(STEPS + 1):
        inputs = torch.randn(64, 16)
        loss = torch.nn.functional.mse_loss(model(inputs), teacher(inputs).detach())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

        mean = loss.detach() / world
        dist.all_reduce(mean)
        if rank == 0 and step % 10 == 0:
            print(f"step {step:2}  loss {mean.item():.4f}  ({world} ranks)", flush=True)
        yield mean.item()


dist.init_process_group("gloo")
losses = list(train(dist.get_rank(), dist.get_world_size()))
# While the model lives, so do Gloo's threads, and one of them can abort the interpreter as it exits.
gc.collect()
dist.barrier()
dist.destroy_process_group()
if not losses[-1] < losses[0] / 2:
    sys.exit("the loss did not fall")
