# yaml-language-server: $schema=../matrix.schema.json
# GPT-2 with LiBai, which runs on OneFlow and starts through its launcher.
family: cuda
cuda: "11.8"
python: "3.10"
gpus: [A100]
pip: [oneflow]  # for its makers' CUDA builds, add their index to build.extra_indexes
tools: [rdma]
image: imagegen/libai
workdir: /workspace/libai
run:
  launcher: oneflow
  hosts: [gpu01, gpu02]
  procs_per_node: 8
  interface: bond0
  parallel: {tensor: 1, pipeline: 1, micro_batch: 2}
  volumes: ["${LIBAI:-./libai}:/workspace/libai"]
  env: {PYTHONPATH: /workspace/libai}
  command: >-
    python tools/train_net.py --config-file configs/gpt2_pretrain.py
    train.dist.tensor_parallel_size={tensor_parallel} train.dist.pipeline_parallel_size={pipeline_parallel}
    train.train_micro_batch_size={micro_batch} train.global_batch_size={global_batch}
    train.num_accumulation_steps={grad_accum} train.train_iter=220
