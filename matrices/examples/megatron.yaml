# yaml-language-server: $schema=../matrix.schema.json
# GPT pretraining with Megatron-LM on two hosts of eight GPUs. The batch follows the number of hosts.
family: ngc
ngc: "25.06"
gpus: [A100]
tools: [rdma]
image: imagegen/megatron
workdir: /workspace/Megatron-LM
run:
  hosts: [gpu01, gpu02]
  procs_per_node: 8
  interface: bond0
  parallel: {tensor: 2, pipeline: 2, micro_batch: 2, grad_accum: 4}
  volumes: ["${MEGATRON:-./Megatron-LM}:/workspace/Megatron-LM", "${DATA:-./data}:/data"]
  env:
    CUDA_DEVICE_MAX_CONNECTIONS: "1"  # tensor parallelism needs it; FSDP forbids it
    NCCL_NET_GDR_LEVEL: PXB
    NCCL_IB_QPS_PER_CONNECTION: "4"
  command: >-
    python pretrain_gpt.py --tensor-model-parallel-size {tensor_parallel}
    --pipeline-model-parallel-size {pipeline_parallel} --micro-batch-size {micro_batch} --global-batch-size {global_batch}
    --num-layers 48 --hidden-size 2304 --num-attention-heads 36 --seq-length 1024 --max-position-embeddings 1024
    --train-iters 220 --lr 1.5e-4 --bf16 --data-path /data/corpus_text_document
    --vocab-file /data/gpt2-vocab.json --merge-file /data/gpt2-merges.txt
