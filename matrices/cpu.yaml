# yaml-language-server: $schema=matrix.schema.json
# torch and DeepSpeed on the CPU, with CPUAdam prebuilt, training a small model across two containers.
family: cpu
torch: "2.13.0"
python: "3.11"
deepspeed: "0.19.8"
ops: [CPUAdam]
copy: ["demo/train.py:train.py"]
image: imagegen/cpu
tag: "torch{torch}-ds{deepspeed}"
run:
  nodes: 2
  command: python train.py
