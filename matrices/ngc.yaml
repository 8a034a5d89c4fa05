# yaml-language-server: $schema=matrix.schema.json
# NVIDIA's PyTorch containers with DeepSpeed. Their own torch is kept.
family: ngc
matrix:
  ngc: ["24.06", "24.07", "25.06"]
deepspeed: "0.19.8"
# A list is a promise: the build fails unless each is installed. `all` is every op that can be built.
ops: [FusedAdam, CPUAdam]
gpus: [A100, H100]
image: imagegen/ngc
tag: "{ngc}-ds{deepspeed}"
run:
  volumes: ["./workspace:/workspace"]
