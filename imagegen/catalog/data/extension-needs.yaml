# The floors, ceilings and traps of packages that compile against torch.
version: 1

sources:
  cxx20: ATen/ATen.h in torch's wheels, and the package's setup.py
  flash-readme: README.md in the sdists of flash-attn
  hopper: hopper/setup.py and README.md of Dao-AILab/flash-attention, at v2.8.3 and main
  engine-readme: README.rst and docs/installation.rst of NVIDIA/TransformerEngine
  engine-flash: transformer_engine/pytorch/attention/ in the wheels of transformer-engine
  tvm-ffi: PKG-INFO in the sdists of mamba-ssm and transformer-engine-torch, and the wheels of nvidia-cudnn-frontend
  engine-core: the symbols in the wheels of transformer-engine-cu12 and -cu13, cuBLAS and NCCL
  apex-setup: setup.py of NVIDIA/apex, at the tags 25.04 to 25.09 and main of July 2026
  deep-ep: setup.py and README.md of deepseek-ai/DeepEP, at v1.2.1 and main of July 2026

# A row holds for `package` in `versions`, from `origins`, `where` the accelerator or NGC's torch is, `when` the entry
# has one of those variables, config settings or extras, and `unless` it has one of these.
# It then needs `other` in the range `needs`. With no `needs` that must be absent, and with no `other` it is a fault.
# building: only a build from source meets it. declared: its metadata says so, and `no_deps` lifts it.
package_needs:
  flash-attn-cxx17:
    {package: flash-attn, versions: <=2.8.3, building: true, other: torch, needs: <2.14,
     symptom: "It compiles as C++17, and that torch's headers stop with an #error.",
     advice: "take its main branch, as {git: https://github.com/Dao-AILab/flash-attention.git}",
     source: [cxx20, "https://github.com/Dao-AILab/flash-attention/issues/2863"]}
  flash-attn-torch:
    {package: flash-attn, versions: ">=2.7.4", other: torch, needs: ">=2.2", symptom: Its makers support no older one.,
     source: flash-readme}
  flash-attn-nvcc:
    {package: flash-attn, versions: ">=2.7", building: true, other: nvcc, needs: ">=11.7", symptom: Its setup would stop.,
     source: flash-setup}
  flash-attn-2.5-nvcc:
    {package: flash-attn, versions: ">=2.5.8,<2.7", building: true, other: nvcc, needs: ">=11.6",
     symptom: Its setup would stop., source: flash-setup}
  flash-attn-python:
    {package: flash-attn, versions: ">=2.7", other: python, needs: ">=3.9", symptom: pip would refuse it., source: flash-setup}
  flash-attn-before-rocm:
    {package: flash-attn, versions: <2.6.2, origins: [index, sdist], where: [rocm], fault: has no kernels for ROCm,
     symptom: Its setup would look for nvcc., source: flash-setup}
  flash-attn-rocm:
    {package: flash-attn, versions: ">=2.6.2", other: rocm, needs: ">=6.0", symptom: It would not compile., source: flash-readme}
  flash-attn-native:
    {package: flash-attn, where: [rocm], building: true, other: gpus, source: flash-setup,
     unless: [GPU_ARCHS, FLASH_ATTENTION_TRITON_AMD_ENABLE=TRUE], symptom: "Its setup would ask a GPU, and a build has none."}
  flash-attn-4:
    {package: flash-attn, versions: ">=2.8.3,<=2.8.3", other: flash-attn-4, severity: warning,
     symptom: "Both write flash_attn/cute, and the one that is installed second wins.",
     advice: "install flash-attn-4 in `steps`, which come last", source: the wheel of flash-attn-4 4.0.0b43}

  flash-attn-3-cxx17:
    {package: flash-attn-3, versions: <=2.8.3, building: true, other: torch, needs: <2.14,
     symptom: "It compiles as C++17, and that torch's headers stop with an #error.", advice: take its main branch,
     source: [cxx20, "https://github.com/Dao-AILab/flash-attention/pull/2899"]}
  flash-attn-3-nvcc:
    {package: flash-attn-3, building: true, other: nvcc, needs: ">=12.3", symptom: Its setup would stop., source: hopper}
  flash-attn-3-toolchain:
    {package: flash-attn-3, versions: <=2.8.3, building: true, other: nvcc, needs: ==12.8, severity: warning,
     unless: [FLASH_ATTENTION_OFFLINE_BUILD], source: hopper,
     symptom: "Its setup downloads an nvcc and a ptxas of its own from NVIDIA, with no hash."}
  flash-attn-3-main-toolchain:
    {package: flash-attn-3, versions: ">2.8.3", building: true, other: nvcc, needs: ">=12.8", severity: warning,
     unless: [FLASH_ATTENTION_OFFLINE_BUILD], source: hopper, note: CUDA 12.9 downloads them too.,
     symptom: "Its setup downloads an nvcc and a ptxas of its own from NVIDIA, with no hash."}

  causal-conv1d-no-sources:
    {package: causal-conv1d, versions: <1.5.1, origins: [index], building: true, fault: has no CUDA sources in its sdist,
     symptom: It cannot be compiled., source: conv-setup,
     advice: "take that release from its repository, as {git: https://github.com/Dao-AILab/causal-conv1d.git, ref: v{version}}"}
  causal-conv1d-cuda-13:
    {package: causal-conv1d, versions: <1.5.3, building: true, other: nvcc, needs: <13,
     symptom: It lists architectures that nvcc 13 has dropped., source: conv-setup}
  causal-conv1d-nvcc:
    {package: causal-conv1d, building: true, other: nvcc, needs: ">=11.6", symptom: Its setup would stop., source: conv-setup}
  causal-conv1d-torch:
    {package: causal-conv1d, versions: ">=1.5.1", other: torch, needs: ">=2.4",
     symptom: Its import would stop with an AttributeError for torch.library.custom_op.,
     source: causal_conv1d/cpp_functions.py in its sdists}
  causal-conv1d-python:
    {package: causal-conv1d, versions: ">=1.5", other: python, needs: ">=3.9", symptom: pip would refuse it., source: conv-setup}
  causal-conv1d-rocm: {package: causal-conv1d, other: rocm, needs: ">=6.0", symptom: Its setup would stop., source: conv-setup}
  causal-conv1d-before-rocm:
    {package: causal-conv1d, versions: <1.3, where: [rocm], building: true, fault: has no kernels for ROCm,
     symptom: Its setup would look for nvcc., source: conv-setup}
  causal-conv1d-cxx17:
    {package: causal-conv1d, versions: <=1.7.0, where: [rocm], building: true, other: torch, needs: <2.14,
     symptom: "For ROCm it compiles as C++17, and that torch's headers stop with an #error.", source: cxx20}
  causal-conv1d-native:
    {package: causal-conv1d, where: [rocm], building: true, other: gpus, unless: [HIP_ARCHITECTURES],
     symptom: "hipcc would ask a GPU, and a build has none.", source: conv-setup}

  mamba-ssm-no-sources:
    {package: mamba-ssm, versions: <2.2.5, origins: [index], building: true, fault: has no CUDA sources in its sdist,
     symptom: It cannot be compiled., source: mamba-setup,
     advice: "take that release from its repository, as {git: https://github.com/state-spaces/mamba.git, ref: v{version}}"}
  mamba-ssm-cuda-13:
    {package: mamba-ssm, versions: <2.2.6, building: true, other: nvcc, needs: <13,
     symptom: It lists architectures that nvcc 13 has dropped., source: mamba-setup}
  mamba-ssm-nvcc:
    {package: mamba-ssm, building: true, other: nvcc, needs: ">=11.6", symptom: Its setup would stop., source: mamba-setup}
  mamba-ssm-cxx17:
    {package: mamba-ssm, versions: <=2.3.2, building: true, other: torch, needs: <2.14,
     symptom: "It compiles as C++17, and that torch's headers stop with an #error.", source: cxx20}
  mamba-ssm-triton:
    {package: mamba-ssm, versions: ">=2.3.2,<=2.3.2", declared: true, other: triton, needs: ">=3.5",
     symptom: "pip would find no solution, since torch pins its triton.", source: PKG-INFO in its sdist}
  mamba-ssm-engine:
    {package: mamba-ssm, versions: ">=2.3.2,<=2.3.2", building: true, declared: true, other: transformer-engine,
     needs: <2.20, through: {apache-tvm-ffi: ">=0.1.11", nvidia-cudnn-frontend: ">=1.29"}, source: tvm-ffi,
     symptom: "After both had compiled, pip would find no apache-tvm-ffi that suits it and nvidia-cudnn-frontend.",
     advice: "take transformer-engine<2.20"}
  mamba-ssm-engine-torch:
    {package: mamba-ssm, versions: ">=2.3.2,<=2.3.2", building: true, declared: true, other: transformer-engine-torch,
     needs: <2.20, through: {apache-tvm-ffi: ">=0.1.11", nvidia-cudnn-frontend: ">=1.29"}, source: tvm-ffi,
     symptom: "After both had compiled, pip would find no apache-tvm-ffi that suits it and nvidia-cudnn-frontend.",
     advice: "take transformer-engine-torch<2.20"}
  mamba-ssm-extra:
    {package: mamba-ssm, when: [causal-conv1d], building: true, severity: warning, source: mamba-setup,
     fault: brings causal-conv1d through an extra, advice: "remove that extra, and list causal-conv1d in `extensions`",
     symptom: "As a dependency it is not built for the image's torch and GPUs, and its setup may download a wheel."}
  mamba-ssm-python:
    {package: mamba-ssm, versions: ">=2.2.3", other: python, needs: ">=3.9", symptom: pip would refuse it., source: mamba-setup}
  mamba-ssm-rocm: {package: mamba-ssm, other: rocm, needs: ">=6.0", symptom: Its setup would stop., source: mamba-setup}
  mamba-ssm-before-rocm:
    {package: mamba-ssm, versions: <2.1, where: [rocm], building: true, fault: has no kernels for ROCm,
     symptom: Its setup would look for nvcc., source: mamba-setup}
  mamba-ssm-native:
    {package: mamba-ssm, where: [rocm], building: true, other: gpus, unless: [HIP_ARCHITECTURES],
     symptom: "hipcc would ask a GPU, and a build has none.", source: mamba-setup}

  # These hold for transformer-engine-torch too, as a part of it.
  transformer-engine-gpu:
    {package: transformer-engine, where: [cuda], other: gpu, needs: ">=8.0", symptom: NVIDIA supports no older GPU.,
     source: engine-readme}
  transformer-engine-cuda:
    {package: transformer-engine, other: cuda, needs: ">=12.1", symptom: It would not compile or load., source: engine-readme}
  transformer-engine-cuda-13:
    {package: transformer-engine, versions: <2.9, origins: [index], other: cuda, needs: <13,
     symptom: Its kernels exist only for CUDA 12., source: the wheels of transformer-engine 2.8.0 and 2.9.0}
  transformer-engine-core-12:
    {package: transformer-engine, when: [core, core-cu12], other: cuda, needs: <13, advice: remove that extra,
     symptom: The extra brings its kernels for CUDA 12., source: the wheel of transformer-engine 2.21.0}
  transformer-engine-core-13:
    {package: transformer-engine, when: [core-cu13], other: cuda, needs: ">=13", advice: remove that extra,
     symptom: The extra brings its kernels for CUDA 13., source: the wheel of transformer-engine 2.21.0}
  transformer-engine-cu12:
    {package: transformer-engine-cu12, other: cuda, needs: <13, advice: "remove it, since the right one comes by itself",
     symptom: It links the libraries of CUDA 12., source: engine-setup}
  transformer-engine-cu13:
    {package: transformer-engine-cu13, other: cuda, needs: ">=13", advice: "remove it, since the right one comes by itself",
     symptom: It links the libraries of CUDA 13., source: engine-setup}
  transformer-engine-torch:
    {package: transformer-engine, other: torch, needs: ">=2.1", symptom: It would not compile., source: engine-readme}
  transformer-engine-python:
    {package: transformer-engine, versions: ">=2.9", other: python, needs: ">=3.10", symptom: pip would refuse it.,
     source: engine-setup}
  transformer-engine-gcc:
    {package: transformer-engine, building: true, other: gcc, needs: ">=9", symptom: It would not compile., source: engine-readme}
  transformer-engine-cudnn:
    {package: transformer-engine, versions: ">=2.0,<2.21", where: [cuda], other: cudnn, needs: ">=9.3",
     symptom: With an older one it does not load., source: engine-readme}
  transformer-engine-2.21-cudnn:
    {package: transformer-engine, versions: ">=2.21", where: [cuda], other: cudnn, needs: ">=9.12",
     symptom: Its import checks that., source: the wheel of transformer-engine 2.21.0}
  transformer-engine-cublas:
    {package: transformer-engine, versions: ">=2.13", origins: [index], where: [stock], other: cuda, among: ">=13",
     needs: ">=13.1", through: {nvidia-cublas: <13.2}, advice: "put nvidia-cublas>=13.2 in `overrides`",
     symptom: "Its kernels for CUDA 13 need cuBLAS 13.2, and with an older one its import fails.", source: engine-core}
  transformer-engine-ngc-cublas:
    {package: transformer-engine, versions: ">=2.13", origins: [index], where: [ngc], other: cuda, among: ">=13", needs: ">=13.1",
     symptom: "Its kernels for CUDA 13 need cuBLAS 13.2, and with an older one its import fails.", source: engine-core}
  transformer-engine-nccl:
    {package: transformer-engine, versions: ">=2.17,<2.19", origins: [index], where: [stock], other: torch, needs: ">=2.12",
     through: {nvidia-nccl-cu12: <2.29, nvidia-nccl-cu13: <2.29}, source: engine-core,
     symptom: "An older torch brings an NCCL before 2.29, with which its import fails."}
  transformer-engine-ngc-nccl:
    {package: transformer-engine, versions: ">=2.17,<2.19", origins: [index], where: [ngc], other: torch, needs: ">=2.10",
     symptom: "An older torch comes with an NCCL before 2.29, with which its import fails.", source: engine-core,
     note: "NGC 25.09 has NCCL 2.27 and 26.02 has 2.29. Of those with torch 2.10.0a0, between them, it is not known."}
  transformer-engine-rocm:
    {package: transformer-engine, origins: [index], where: [rocm], building: true, fault: is NVIDIA's build for CUDA,
     symptom: Its setup would stop., advice: "take AMD's fork, as {git: https://github.com/ROCm/TransformerEngine.git}",
     source: engine-setup}
  transformer-engine-1.13-flash:
    {package: transformer-engine, versions: ">=1.13,<2", other: flash-attn, needs: <=2.6.3, severity: warning,
     symptom: It would leave flash-attn unused., source: engine-flash}
  transformer-engine-2.8-flash:
    {package: transformer-engine, versions: ">=2,<2.9", other: flash-attn, needs: ">=2.1.1,<=2.8.1", severity: warning,
     symptom: It would leave flash-attn unused., source: engine-flash, note: Read in 2.8. Earlier ones take no later one.}
  transformer-engine-2.18-flash:
    {package: transformer-engine, versions: ">=2.9,<2.19", other: flash-attn, needs: ">=2.1.1,<=2.8.3", severity: warning,
     symptom: It would leave flash-attn unused., source: engine-flash, note: Read in 2.17.1 and 2.18.}
  transformer-engine-2.20-flash:
    {package: transformer-engine, versions: ">=2.19,<2.21", other: flash-attn, needs: ">=2.1.1,<2.8.4", severity: warning,
     symptom: It would leave flash-attn unused., source: engine-flash}
  transformer-engine-2.21-flash:
    {package: transformer-engine, versions: ">=2.21,<2.22", other: flash-attn, needs: ">=2.1.1,<2.8.5", severity: warning,
     symptom: It would leave flash-attn unused., source: engine-flash}

  apex-compiles-nothing:
    {package: apex, origins: [git], building: true, fault: is not told to compile,
     unless: [--cpp_ext, --cuda_ext, APEX_CPP_EXT=1, APEX_CUDA_EXT=1, APEX_ALL_CONTRIB_EXT=1, imports],
     symptom: "It would install and import, with none of its kernels.", source: apex-setup, where: [cuda],
     advice: "give the entry config_settings: {--build-option: [--cpp_ext, --cuda_ext]}, or imports: [apex] for its Python alone"}
  apex-ignores-variables:
    {package: apex, versions: ">=20,<25.9", origins: [git], building: true, fault: reads no APEX_ variable before the tag 25.09,
     when: [APEX_CPP_EXT=1, APEX_CUDA_EXT=1, APEX_ALL_CONTRIB_EXT=1], unless: [--cpp_ext, --cuda_ext],
     symptom: "It would install and import, with none of its kernels.", source: apex-setup,
     advice: "give the entry config_settings: {--build-option: [--cpp_ext, --cuda_ext]}"}
  apex-nvcc:
    {package: apex, building: true, when: [--cuda_ext, APEX_CUDA_EXT=1], other: nvcc, same_as_torch: true,
     symptom: "Its setup would stop, and has no switch against that.", source: apex-setup}
  apex-cuda-13:
    {package: apex, versions: ">=20,<=25.9", building: true, when: [--cuda_ext, APEX_CUDA_EXT=1], other: nvcc, needs: <13,
     symptom: It lists an architecture that nvcc 13 has dropped., advice: take its main branch, source: apex-setup}
  apex-torch:
    {package: apex, versions: ">25.9", origins: [git], other: torch, needs: ">=2.6", severity: warning,
     symptom: Its main branch supports no older one., advice: "give it the `ref` of an older tag",
     source: requirements.txt of NVIDIA/apex}

  xformers-cxx17:
    {package: xformers, versions: <=0.0.34, building: true, other: torch, needs: <2.14,
     symptom: "It compiles as C++17, and that torch's headers stop with an #error.", source: cxx20}
  xformers-0.0.35-cxx17:
    {package: xformers, versions: ==0.0.35, building: true, other: torch, needs: <2.14, evidence: unverified,
     symptom: "It compiles as C++17, which fails unless it keeps to torch's stable headers.", source: cxx20}
  xformers-0.0.30-torch:
    {package: xformers, versions: ">=0.0.30,<0.0.32", declared: true, other: torch, needs: ">=2.7",
     symptom: pip would find no solution., source: PKG-INFO in its sdists}
  xformers-0.0.32-torch:
    {package: xformers, versions: ==0.0.32, declared: true, other: torch, needs: ">=2.8",
     symptom: pip would find no solution., source: PKG-INFO in its sdists}
  xformers-0.0.33-torch:
    {package: xformers, versions: ==0.0.33, declared: true, other: torch, needs: ">=2.9",
     symptom: pip would find no solution., source: PKG-INFO in its sdists}
  xformers-0.0.34-torch:
    {package: xformers, versions: ">=0.0.34,<=0.0.36", declared: true, other: torch, needs: ">=2.10",
     symptom: pip would find no solution., source: PKG-INFO in its sdists}
  xformers-python:
    {package: xformers, versions: ">=0.0.28,<0.0.36", other: python, needs: ">=3.9", symptom: pip would refuse it.,
     source: xformers-setup}
  xformers-0.0.36-python:
    {package: xformers, versions: ">=0.0.36", other: python, needs: ">=3.10", symptom: pip would refuse it., source: xformers-setup}
  xformers-mslk:
    {package: xformers, versions: ">=0.0.36", fault: has no kernels of its own, severity: note,
     symptom: "They come from mslk on PyTorch's index, each release of which is for one torch.",
     source: README.md in its sdist}
  xformers-native:
    {package: xformers, versions: <0.0.36, where: [rocm], building: true, other: gpus, unless: [HIP_ARCHITECTURES],
     symptom: Its kernels would be left out., source: xformers-setup}

  grouped-gemm-cxx17:
    {package: grouped-gemm, versions: <=0.3.0, building: true, other: torch, needs: <2.14,
     symptom: "It compiles as C++17, and that torch's headers stop with an #error.", source: cxx20}
  grouped-gemm-native:
    {package: grouped-gemm, where: [cuda], building: true, other: gpus, unless: [TORCH_CUDA_ARCH_LIST],
     symptom: "Its setup would ask a GPU, and a build has none.", source: gemm-setup}
  nv-grouped-gemm-cxx17:
    {package: nv-grouped-gemm, versions: <=1.1.4, building: true, other: torch, needs: <2.14,
     symptom: "It compiles as C++17, and that torch's headers stop with an #error.", source: cxx20}
  nv-grouped-gemm-native:
    {package: nv-grouped-gemm, where: [cuda], building: true, other: gpus, unless: [TORCH_CUDA_ARCH_LIST],
     symptom: "Its setup would ask a GPU, and a build has none.", source: gemm-setup}
  nv-grouped-gemm-clash:
    {package: nv-grouped-gemm, other: grouped-gemm, symptom: Both install the modules grouped_gemm and grouped_gemm_backend.,
     advice: remove one of them, source: gemm-setup}

  megablocks-native:
    {package: megablocks, where: [cuda], building: true, other: gpus, unless: [TORCH_CUDA_ARCH_LIST],
     symptom: "Its setup would ask a GPU, and a build has none.", source: megablocks-setup}
  megablocks-extra:
    {package: megablocks, when: [gg], building: true, severity: warning, source: megablocks-setup,
     fault: brings grouped_gemm through an extra, advice: "remove that extra, and list grouped_gemm in `extensions`",
     symptom: "As a dependency it is built without the image's torch, and its setup would ask a GPU."}
  megablocks-stk:
    {package: megablocks, when: [no_deps], unless: [imports], through: {stanford-stk: <0}, severity: warning,
     fault: gets none of its dependencies, symptom: "Unless the base has stanford-stk, its import fails the image's test.",
     advice: "add stanford-stk==0.7.1 to `pip`, or give the entry imports: [megablocks_ops] for its kernels alone",
     source: megablocks-setup}
  megablocks-ngc:
    {package: megablocks, versions: ">=0.6", where: [ngc], building: true,
     fault: "compiles only for a torch with `cu` in its version, which NGC's lacks",
     symptom: It would be installed without megablocks_ops., source: megablocks-setup,
     advice: "take a stock torch with `torch_variant`, or give the entry a patch that removes that test from setup.py"}
  megablocks-rocm:
    {package: megablocks, versions: ">=0.6", origins: [index], where: [rocm], building: true,
     fault: "compiles only for a torch with `cu` in its version", symptom: It would be installed without megablocks_ops.,
     advice: take a fork for ROCm from its repository, source: megablocks-setup}
  megablocks-0.6-torch:
    {package: megablocks, versions: ==0.6.1, declared: true, other: torch, needs: ">=2.4.0,<2.4.1",
     symptom: pip would find no solution., source: megablocks-setup,
     advice: "lift its pin with no_deps: true, and add stanford-stk==0.7.1 to `pip`"}
  megablocks-0.7-torch:
    {package: megablocks, versions: ==0.7.0, declared: true, other: torch, needs: ">=2.5.1,<2.5.2",
     symptom: pip would find no solution., source: megablocks-setup,
     advice: "lift its pin with no_deps: true, and add stanford-stk==0.7.1 to `pip`"}
  megablocks-0.8-torch:
    {package: megablocks, versions: ">=0.8,<0.10", declared: true, other: torch, needs: ">=2.6.0,<2.6.1",
     symptom: pip would find no solution., source: megablocks-setup,
     advice: "lift its pin with no_deps: true, and add stanford-stk==0.7.1 to `pip`"}
  megablocks-0.10-torch:
    {package: megablocks, versions: ==0.10.0, declared: true, other: torch, needs: ">=2.7.0,<2.7.1",
     symptom: pip would find no solution., source: megablocks-setup,
     advice: "lift its pin with no_deps: true, and add stanford-stk==0.7.1 to `pip`"}

  deep-ep-unsigned:
    {package: deep-ep, origins: [index], fault: is an sdist that names no author or home page, severity: warning,
     symptom: Nothing shows that it is DeepSeek's., source: PKG-INFO in the sdist 1.0.0,
     advice: "take it from its repository, as {git: https://github.com/deepseek-ai/DeepEP.git}"}
  deep-ep-gpu:
    {package: deep-ep, where: [cuda], unless: [DISABLE_SM90_FEATURES=1], other: gpu, needs: ">=9.0",
     symptom: It would not compile., advice: "for 8.0, give v1.2.1 the variable DISABLE_SM90_FEATURES=1", source: deep-ep}
  deep-ep-ampere:
    {package: deep-ep, where: [cuda], when: [DISABLE_SM90_FEATURES=1], other: gpu, needs: ">=8.0",
     symptom: It would not compile., source: deep-ep}
  deep-ep-nvcc:
    {package: deep-ep, building: true, unless: [DISABLE_SM90_FEATURES=1], other: nvcc, needs: ">=12.3",
     symptom: It would not compile., source: deep-ep}
  deep-ep-torch: {package: deep-ep, versions: <2, other: torch, needs: ">=2.1", symptom: It would not compile., source: deep-ep}
  deep-ep-2-torch:
    {package: deep-ep, versions: ">=2,<999", other: torch, needs: ">=2.10", symptom: It would not compile., source: deep-ep}
  deep-ep-main-torch:
    {package: deep-ep, versions: ">=999", origins: [git], other: torch, needs: ">=2.10", unless: [ref],
     symptom: Its main branch would not compile., advice: "give it ref: v1.2.1", source: deep-ep}
  deep-ep-main-nccl:
    {package: deep-ep, versions: ">=2", origins: [git], other: nccl, needs: ">=2.30.4", unless: [ref],
     symptom: Its main branch would not compile., advice: "give it ref: v1.2.1", source: deep-ep}
  deep-ep-main-driver:
    {package: deep-ep, versions: ">=2", origins: [git], building: true, unless: [ref, imports], severity: warning,
     fault: links libcuda, symptom: "It cannot be imported where there is no driver, and needs nvcc at run time.",
     advice: "give the entry imports: []", source: deep-ep}
  deep-ep-nvshmem:
    {package: deep-ep, versions: <2, building: true, unless: [NVSHMEM_DIR, DISABLE_SM90_FEATURES=1], severity: warning,
     fault: is not told where NVSHMEM is, source: deep-ep,
     symptom: "Unless torch brings NVSHMEM's wheel, it is built without its internode and low-latency kernels.",
     advice: "give the entry NVSHMEM_DIR in `env`, and libibverbs-dev in `os_packages`"}
