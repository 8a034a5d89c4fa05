import os

import mindspore
from mindspore import communication, ops

mindspore.set_device("CPU")
communication.init("mccl")
total = ops.AllReduce()(mindspore.Tensor([communication.get_rank() + 1.0], mindspore.float32))
rank = communication.get_rank()
print(f"rank {rank} is {os.environ['RANK']} of {os.environ['WORLD_SIZE']}, sum {float(total.asnumpy()[0]):g}")
