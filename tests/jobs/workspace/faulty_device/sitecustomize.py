"""On PYTHONPATH, this spoils one element of each sum, on rank 1 alone."""

import os
import sys

if os.environ.get("RANK") == "1" and not sys.flags.no_site:
    import torch.distributed as distributed

    def all_reduce(tensor, real=distributed.all_reduce):
        real(tensor)
        tensor[-1] += 1

    distributed.all_reduce = all_reduce
