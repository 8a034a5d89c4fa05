# yaml-language-server: $schema=matrix.schema.json
# AMD Instinct. A pair that AMD ships as a rocm/pytorch image takes that; another gets torch's wheels on ROCm's own image.
family: rocm
matrix:
  stack:
    - {rocm: "6.4", torch: "2.9.1"}
    - {rocm: "7.2", torch: "2.10.0"}
deepspeed: "0.19.8"
ops: [FusedAdam, CPUAdam]
gpus: [MI250X, MI300X]
image: imagegen/rocm
tag: "torch{torch}-rocm{rocm}-ds{deepspeed}"
