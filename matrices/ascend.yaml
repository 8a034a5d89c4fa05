# yaml-language-server: $schema=matrix.schema.json
# Huawei Ascend with each of its frameworks. The catalog picks torch_npu, and TensorFlow's adapter with its older Python.
family: ascend
cann: "9.0.0"
chip: 910b
matrix:
  stack:
    - {torch: "2.7.1", platform: linux/arm64}
    - {torch: "2.10.0"}
    - {mindspore: "2.9.0"}
    - {tensorflow: "2.6.5"}
image: imagegen/ascend
