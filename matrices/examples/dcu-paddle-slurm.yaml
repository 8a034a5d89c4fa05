# yaml-language-server: $schema=../matrix.schema.json
# PaddlePaddle on DCUs under Slurm: `imagegen export slurm` writes the batch script.
family: dcu
dtk: "24.04.1"
paddle: "3.1.0"
gpus: [Z100]
image: imagegen/dcu-paddle
run:
  launcher: paddle
  nodes: 2
  procs_per_node: 4
  network: host
  interface: eno1
  setup: [module load apptainer]
  log_dir: /workspace/log
  volumes: ["${PROJECT:-./project}:/workspace"]
  env:
    PADDLE_WITH_GLOO: "0"
    NCCL_IB_HCA: "=mlx5_0,mlx5_3"  # without the = these are prefixes, and mlx5_3 selects mlx5_30 too
    FLAGS_conv2d_disable_cudnn: "True"
  command: python train.py --distributed --precision fp32 --batch_size 1 --model_dir debug_models
