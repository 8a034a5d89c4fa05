"""Runs inside an image: CPUAdam's step time, and a digest of the weights that it arrives at."""

import hashlib
import json
import statistics
import time

import torch
from deepspeed.ops.adam import DeepSpeedCPUAdam

torch.manual_seed(0)
weights = torch.nn.Parameter(torch.randn(20_000_000))
weights.grad = torch.randn_like(weights)
optimizer = DeepSpeedCPUAdam([weights], lr=1e-3, weight_decay=0.01)
times = []
for _ in range(60):
    start = time.perf_counter()
    optimizer.step()
    times.append(time.perf_counter() - start)
digest = hashlib.sha256(weights.detach().numpy().tobytes()).hexdigest()
print(json.dumps({"seconds": statistics.median(times[5:]), "digest": digest}))
