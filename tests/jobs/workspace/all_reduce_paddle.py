import os

import paddle
import paddle.distributed as dist

dist.init_parallel_env()
total = paddle.to_tensor([dist.get_rank() + 1.0])
dist.all_reduce(total)
print(f"rank {dist.get_rank()} is {os.environ['RANK']} of {os.environ['WORLD_SIZE']}, sum {float(total[0]):g}")
