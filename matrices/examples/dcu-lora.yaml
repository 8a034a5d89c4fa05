# yaml-language-server: $schema=../matrix.schema.json
# LoRA fine-tuning with the vendor's DeepSpeed on eight DCUs, under Open MPI.
family: dcu
dtk: "25.04"
gpus: [K100_AI]
deepspeed: base  # Hygon's own build. The verdict is `unknown` until `imagegen catalog learn` has read the base.
pip: [transformers, peft, datasets]
tools: [rdma]
image: imagegen/dcu-lora
run:
  launcher: mpirun
  procs_per_node: 8
  interface: ib0
  network: host
  # Without `bind`, each rank gets the NUMA node and the HCA that are nearest to its device.
  bind:
    numa: [0, 0, 0, 0, 3, 3, 3, 3]
    hca: [mlx5_0, mlx5_1, mlx5_2, mlx5_3, mlx5_4, mlx5_5, mlx5_6, mlx5_7]
  parallel: {micro_batch: 1, global_batch: 64}
  volumes: ["${PROJECT:-./project}:/workspace"]
  command: >-
    python src/train_bash.py --deepspeed deepspeed.json --finetuning_type lora --model_name_or_path models/Qwen-7B
    --per_device_train_batch_size {micro_batch} --gradient_accumulation_steps {grad_accum} --output_dir output
