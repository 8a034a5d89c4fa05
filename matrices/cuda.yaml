# yaml-language-server: $schema=matrix.schema.json
# torch's own wheels on NVIDIA's CUDA images, with DeepSpeed's optimizers prebuilt.
family: cuda
matrix:
  # An axis of mappings moves several settings together.
  stack:
    - {torch: "2.8.0", cuda: "12.8"}
    - {torch: "2.11.0", cuda: "13.0"}
deepspeed: "0.19.8"
ops: [FusedAdam, CPUAdam]
gpus: [A100, H100]
image: imagegen/cuda
tag: "torch{torch}-cuda{cuda}-ds{deepspeed}"
