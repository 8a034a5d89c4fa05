# yaml-language-server: $schema=../matrix.schema.json
# An all-reduce of 2 and 4 GiB across 8 hosts of 8 GPUs, over RoCE: nccl-tests under mpirun.
# Start it with `imagegen export ansible` or `imagegen export slurm`; rank 0 keeps the whole log in logs/rank-0.log.
family: ngc
ngc: "25.06"
gpus: [A100, H100]
tools: [rdma, nccl-tests]
image: imagegen/nccl-bench
run:
  launcher: mpirun
  launcher_args: [--mca, pml, ob1, --mca, btl, ^openib]  # MPI only starts the ranks, so TCP will do for it
  hosts: [gpu01, gpu02, gpu03, gpu04, gpu05, gpu06, gpu07, gpu08]
  procs_per_node: 8
  interface: bond0
  volumes: ["./logs:/logs"]
  log_dir: /logs
  env:
    # NCCL finds the RoCE v2 GID by itself, so NCCL_IB_GID_INDEX stays unset.
    NCCL_NET_GDR_LEVEL: PXB
    NCCL_IB_QPS_PER_CONNECTION: "4"
    NCCL_IB_TC: "160"  # the fabric's lossless traffic class; yours may differ
    NCCL_DEBUG: INFO
  # Add --min-busbw with what a healthy run of your fabric gives.
  command: imagegen-launch bench --tool nccl-tests --min-bytes 2G --max-bytes 4G --iterations 100
