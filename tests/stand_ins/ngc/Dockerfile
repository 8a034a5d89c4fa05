# Stands in for nvcr.io/nvidia/pytorch: real nvcc and a real CUDA torch in the system's Python, a constraint file,
# an inherited architecture list that this nvcc would refuse, and an entrypoint that prints a banner.
ARG BASE
FROM ${BASE}
RUN apt-get update && apt-get install -y --no-install-recommends g++ python3-dev && rm -rf /var/lib/apt/lists/*
ENV PIP_BREAK_SYSTEM_PACKAGES=1 CUDA_HOME=/usr/local/cuda PATH=/usr/local/cuda/bin:$PATH
ARG PIP_CERT
ARG TORCH=2.14.1 TOOLKIT=13.0.3
RUN --mount=type=secret,id=ca_bundle --mount=type=bind,from=wheels,target=/wheels \
    pip install --no-cache-dir --no-compile --find-links /wheels \
        "torch==$TORCH" "cuda-toolkit[nvcc,cccl,crt,nvvm]==$TOOLKIT" numpy \
 && ln -s /usr/local/lib/python3.11/dist-packages/nvidia/cu13 /usr/local/cuda && ln -s lib /usr/local/cuda/lib64 \
 && for name in cudart curand cublas cufile; do ln -sf /usr/local/cuda/lib/lib"$name".so.[0-9]* "/usr/local/cuda/lib/lib$name.so"; done \
 && ln -s /usr/local/lib/python3.11/dist-packages/nvidia/nccl/include/* /usr/include/ \
 && ln -s /usr/local/lib/python3.11/dist-packages/nvidia/cudnn/include/cudnn* /usr/include/ \
 && mkdir -p /etc/pip /opt/nvidia && echo 'six==1.16.0' > /etc/pip/constraint.txt \
 && printf '#!/bin/bash\necho "== PyTorch =="\nexport SET_BY_THE_BASE=yes\nexec "$@"\n' > /opt/nvidia/nvidia_entrypoint.sh \
 && chmod +x /opt/nvidia/nvidia_entrypoint.sh
# What a whole toolkit has besides: the profiler's header, and a stub of the driver's library to link against.
RUN --mount=type=secret,id=ca_bundle pip install --no-cache-dir "cuda-toolkit[profiler]==$TOOLKIT" \
 && mkdir /usr/local/cuda/lib/stubs \
 && gcc -E /usr/local/cuda/include/cuda.h | grep -oE '\bcu[A-Z]\w*' | sort -u | sed 's/.*/void &(void) {}/' \
  | gcc -shared -Wl,-soname,libcuda.so.1 -o /usr/local/cuda/lib/stubs/libcuda.so -x c -
ENV LIBRARY_PATH=/usr/local/cuda/lib64/stubs
ENV PIP_CONSTRAINT=/etc/pip/constraint.txt TORCH_CUDA_ARCH_LIST="5.2 6.0 7.0 9.0+PTX"
ENV NVIDIA_REQUIRE_CUDA="cuda>=9.0" PYTORCH_VERSION=$TORCH
ENTRYPOINT ["/opt/nvidia/nvidia_entrypoint.sh"]
