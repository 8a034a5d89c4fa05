# yaml-language-server: $schema=matrix.schema.json
# Hygon DCUs: the vendor's torch image, and PaddlePaddle on its Kylin base. pip cannot replace the vendor's wheels.
family: dcu
matrix:
  stack:
    - {dtk: "25.04.2", torch: "2.5.1"}
    - {dtk: "24.04.1", paddle: "3.1.0"}
gpus: [K100_AI]
image: imagegen/dcu
