# Packages that compile against torch. Read from their sources; whether one compiles is shown only by a build.
version: 1

sources:
  flash-setup: setup.py in the sdists of flash-attn, 1.0.9 to 2.8.3.post2
  flash-main: setup.py of Dao-AILab/flash-attention, main of August 2026
  conv-setup: setup.py in the sdists of causal-conv1d, 1.0.0 to 1.7.0
  mamba-setup: setup.py in the sdists of mamba-ssm, 1.0.1 to 2.3.2.post1
  engine-setup: setup.py and build_tools/ in the sdists of transformer-engine-torch, 1.13.0 to 2.21.0
  xformers-setup: setup.py in the sdists of xformers, 0.0.27.post2 to 0.0.36
  gemm-setup: setup.py in the sdists of grouped_gemm, 0.1.6 to 0.3.0, and of nv-grouped-gemm 1.1.4.post8
  megablocks-setup: setup.py in the sdists of megablocks, 0.6.1 to 0.10.0

# releases: those on the index. repository: its name, and the package's folder in it.
packages:
  source: the published releases of each
  apex:
    {compiles: true, namesake: "an unrelated project, not NVIDIA's",
     instead: "{git: https://github.com/NVIDIA/apex.git, config_settings: {--build-option: [--cpp_ext, --cuda_ext]}}"}
  deep-ep: {compiles: true, needs_nvcc: true, repository: DeepEP}
  causal-conv1d:
    compiles: true
    needs_nvcc: true
    releases: [1.2.2.post1, 1.3.0.post1, 1.4.0, 1.5.0.post8, 1.5.1, 1.5.2, 1.5.3.post1, 1.6.0, 1.6.1, 1.6.2.post1, 1.7.0]
  flash-attn:
    compiles: true
    needs_nvcc: true
    repository: flash-attention
    releases: [1.0.9, 2.0.9, 2.1.1, 2.2.5, 2.3.6, 2.4.2, 2.5.8, 2.5.9.post1, 2.6.1, 2.6.2, 2.6.3, 2.7.0.post2,
               2.7.2.post1, 2.7.3, 2.7.4.post1, 2.8.0.post2, 2.8.1, 2.8.2, 2.8.3, 2.8.3.post1, 2.8.3.post2]
  flash-attn-3:
    {compiles: true, needs_nvcc: true, repository: flash-attention/hopper, namesake: an empty release that was withdrawn,
     instead: "{git: https://github.com/Dao-AILab/flash-attention.git, subdirectory: hopper}"}
  grouped-gemm: {compiles: true, needs_nvcc: true, releases: [0.1.6, 0.2.0, 0.3.0]}
  mamba-ssm:
    compiles: true
    needs_nvcc: true
    repository: mamba
    releases: [1.2.2, 2.0.4, 2.1.0, 2.2.2, 2.2.4, 2.2.5, 2.2.6.post3, 2.3.0, 2.3.1, 2.3.2.post1]
  megablocks: {compiles: true, needs_nvcc: true, releases: [0.5.1, 0.6.1, 0.7.0, 0.8.0, 0.9.0, 0.10.0]}
  nv-grouped-gemm: {compiles: true, needs_nvcc: true, releases: [1.1.4.post8]}
  transformer-engine:
    repository: TransformerEngine
    releases: [1.11.0, 1.12.0, 1.13.0, 2.1.0, 2.2.0, 2.3.0, 2.4.0, 2.5.0, 2.6.0.post1, 2.7.0, 2.8.0, 2.9.0,
               2.10.0, 2.11.0, 2.12.0, 2.13.0, 2.14.1, 2.15.0, 2.16.1, 2.17.1, 2.18.0, 2.19.0, 2.20.2, 2.21.0]
  transformer-engine-cu12: {part_of: transformer-engine}
  transformer-engine-cu13: {part_of: transformer-engine}
  transformer-engine-torch:
    compiles: true
    part_of: transformer-engine
    releases: [1.11.0, 1.12.0, 1.13.0, 2.1.0, 2.2.0, 2.3.0, 2.4.0, 2.5.0, 2.6.0.post1, 2.7.0, 2.8.0, 2.9.0,
               2.10.0, 2.11.0, 2.12.0, 2.13.0, 2.14.1, 2.15.0, 2.16.1, 2.17.1, 2.18.0, 2.19.0, 2.20.2, 2.21.0]
  xformers:
    releases: [0.0.27.post2, 0.0.28.post3, 0.0.29.post3, 0.0.30, 0.0.31.post1, 0.0.32.post2, 0.0.33.post2, 0.0.34,
               0.0.35, 0.0.36]

# A package's row lies over `default`. A row with `package` lies over that package's, where its `versions`,
# `accelerator`, `origins` and `when` hold. `build_requires`, `passes` and `env` are added to; the rest is replaced.
# archs: of the targets that it hard-codes, those that serve other GPUs of their major too.
recipes:
  default:
    build_requires: [setuptools, wheel, packaging, ninja]
    passes: [CC, CXX, CFLAGS, CXXFLAGS, CPPFLAGS, LDFLAGS, CPATH, CPLUS_INCLUDE_PATH, LIBRARY_PATH, CUDA_HOME, CUDAHOSTCXX,
             NVCC_APPEND_FLAGS, NVCC_PREPEND_FLAGS, TORCH_CUDA_ARCH_LIST, ROCM_PATH, PYTORCH_ROCM_ARCH]
    # For a fork or a folder, whose name is not known beforehand. They react to TRUE, and not to 1 or true.
    no_download: {FLASH_ATTENTION_FORCE_BUILD: "TRUE", CAUSAL_CONV1D_FORCE_BUILD: "TRUE", MAMBA_FORCE_BUILD: "TRUE",
                  GROUPED_GEMM_FORCE_BUILD: "TRUE", NVTE_PYTORCH_FORCE_BUILD: "TRUE"}
    gb_per_job: 2
    source: torch/utils/cpp_extension.py
    note: The memory of a job is an estimate.

  flash-attn:
    build_requires: [psutil]
    no_download: {FLASH_ATTENTION_FORCE_BUILD: "TRUE"}
    passes: ["FLASH_ATTENTION_*", "FLASH_ATTN_*"]
    archs: [8.0, 9.0, 10.0, 12.0]
    told_by: {FLASH_ATTN_CUDA_ARCHS: 80;90}
    threads: NVCC_THREADS
    gb_per_job: 9
    imports: [flash_attn_2_cuda, flash_attn]
    prebuilt: ["https://github.com/Dao-AILab/flash-attention/releases/download/v{version}/flash_attn-{version}+cu{cuda_major}torch{torch}cxx11abi{abi}-{python_tag}-{python_tag}-linux_{machine}.whl"]
    source: flash-setup
  flash-attn-branch: {package: flash-attn, versions: ">2.8.3", archs: [8.0, 9.0, 10.0, 11.0, 12.0], source: flash-main}
  flash-attn-hopper:
    package: flash-attn
    versions: ">=2.7.4,<=2.8.3"
    prepare_for:
      "9.0": >-
        sed -i -E '/^ *(} else )?if .(is_sm8x|max_smem_per_block >=)/ { s/if /if constexpr /; s/is_sm8x/false/;
        s/max_smem_per_block/227 * 1024/; s/max_smem_per_sm/228 * 1024/ }' csrc/flash_attn/src/flash_?wd_launch_template.h
    source: csrc/flash_attn/src/flash_fwd_launch_template.h and flash_bwd_launch_template.h in those sdists
    note: It holds kernels for several sizes of shared memory, and picks one when it runs. Code for sm_90 meets only one size.
  flash-attn-fixed-archs: {package: flash-attn, versions: <2.7.3, archs: [8.0, 9.0], told_by: {}, source: flash-setup}
  flash-attn-other-names:
    {package: flash-attn, versions: <2.7, prebuilt: [], source: flash-setup,
     note: Its wheels are named for a minor release of CUDA that need not be torch's.}
  flash-attn-1:
    {package: flash-attn, versions: <2, archs: [7.5, 8.0, 9.0], imports: [flash_attn_cuda, flash_attn], source: flash-setup}
  flash-attn-rocm:
    package: flash-attn
    accelerator: rocm
    env: {BUILD_TARGET: rocm}
    passes: [GPU_ARCHS, OPT_DIM, "CK_TILE_*"]
    archs: []
    told_by: {GPU_ARCHS: gfx90a;gfx942}
    source: flash-setup
  flash-attn-rocm-2.8:
    {package: flash-attn, accelerator: rocm, versions: "<=2.8.3", archs: [gfx90a, gfx942, gfx950], source: flash-setup}
  flash-attn-rocm-2.7:
    {package: flash-attn, accelerator: rocm, versions: <2.8, archs: [gfx90a, gfx940, gfx941, gfx942], source: flash-setup}
  flash-attn-rocm-triton:
    {package: flash-attn, accelerator: rocm, versions: ">=2.7.1", when: {FLASH_ATTENTION_TRITON_AMD_ENABLE: "TRUE"},
     archs: [], told_by: {}, imports: [], source: flash-setup, note: "Nothing is compiled, and the import asks for a GPU."}

  flash-attn-3:
    no_download: {FLASH_ATTENTION_FORCE_BUILD: "TRUE"}
    passes: ["FLASH_ATTENTION_*"]
    archs: [8.0, 9.0a]
    threads: NVCC_THREADS
    gb_per_job: 9
    imports: [flash_attn_interface]
    source: hopper/setup.py of Dao-AILab/flash-attention, at v2.8.3 and main

  causal-conv1d:
    no_download: {CAUSAL_CONV1D_FORCE_BUILD: "TRUE"}
    passes: ["CAUSAL_CONV1D_*"]
    archs: [7.5, 8.0, 9.0, 10.0, 11.0, 12.0]
    in_parts: true
    imports: [causal_conv1d_cuda, causal_conv1d]
    prebuilt: ["https://github.com/Dao-AILab/causal-conv1d/releases/download/v{version}/causal_conv1d-{version}+cu{cuda_major}torch{torch}cxx11abi{abi}-{python_tag}-{python_tag}-linux_{machine}.whl"]
    source: conv-setup
  causal-conv1d-volta:
    {package: causal-conv1d, versions: <1.6.2, archs: [7.0, 7.5, 8.0, 9.0, 10.0, 11.0, 12.0], source: conv-setup}
  causal-conv1d-1.5.2: {package: causal-conv1d, versions: <1.5.3, archs: [7.0, 8.0, 9.0, 10.0], source: conv-setup}
  causal-conv1d-1.5.0: {package: causal-conv1d, versions: <1.5.1, archs: [7.0, 8.0, 9.0], prebuilt: [], source: conv-setup}
  causal-conv1d-rocm:
    {package: causal-conv1d, accelerator: rocm, archs: [], passes: [HIP_ARCHITECTURES],
     told_by: {HIP_ARCHITECTURES: "gfx90a,gfx942"}, source: conv-setup}

  mamba-ssm:
    env: {MAMBA_KEEP_CUDA_BUILD: "TRUE"}
    no_download: {MAMBA_FORCE_BUILD: "TRUE"}
    passes: ["MAMBA_*_BUILD", MAMBA_FORCE_CXX11_ABI, MAMBA_LOCAL_VERSION]
    archs: [7.5, 8.0, 9.0, 10.0, 11.0, 12.0]
    in_parts: true
    imports: [selective_scan_cuda, mamba_ssm]
    prebuilt: ["https://github.com/state-spaces/mamba/releases/download/v{version}/mamba_ssm-{version}+cu{cuda_major}torch{torch}cxx11abi{abi}-{python_tag}-{python_tag}-linux_{machine}.whl"]
    source: [mamba-setup, "setup.py of state-spaces/mamba, main of July 2026"]
    note: Importing mamba_ssm sets up triton's autotuner. Where that asks for a GPU, the test skips it.
  mamba-ssm-volta: {package: mamba-ssm, versions: <2.3.2, archs: [7.0, 7.5, 8.0, 9.0, 10.0, 11.0, 12.0], source: mamba-setup}
  mamba-ssm-2.2.5: {package: mamba-ssm, versions: <2.2.6, archs: [7.0, 8.0, 9.0, 10.0], source: mamba-setup}
  mamba-ssm-2.2.4: {package: mamba-ssm, versions: <2.2.5, archs: [7.0, 8.0, 9.0], prebuilt: [], source: mamba-setup}
  mamba-ssm-rocm:
    {package: mamba-ssm, accelerator: rocm, archs: [], passes: [HIP_ARCHITECTURES],
     told_by: {HIP_ARCHITECTURES: "gfx90a,gfx942"}, source: mamba-setup}

  transformer-engine:
    build_requires: [pip]
    no_download: {NVTE_PYTORCH_FORCE_BUILD: "TRUE"}
    passes: [NVTE_CUDA_ARCHS, NVTE_FRAMEWORK, "NVTE_BUILD_*", "NVTE_WITH_*", "NVTE_PYTORCH_*", NVTE_UB_WITH_MPI,
             NVTE_ENABLE_NVSHMEM, NVTE_USE_ROCM, NVTE_ROCM_ARCH, CUDNN_PATH, MPI_HOME, NVSHMEM_HOME]
    told_by: {NVTE_CUDA_ARCHS: 80;90}
    imports: [transformer_engine.pytorch]
    source: engine-setup
    note: Importing transformer_engine alone hides a failure of its part for torch.
  transformer-engine-parts:
    {package: transformer-engine, origins: [index], compiles: transformer-engine-torch,
     files: ["transformer_engine/*transformer_engine_torch*.so"], source: engine-setup,
     note: "Its kernels come prebuilt in transformer-engine-cu12 or -cu13."}
  transformer-engine-whole:
    {package: transformer-engine, origins: [git, path], build_requires: [cmake, "pybind11[global]", nvidia-cudnn-frontend],
     env: {NVTE_FRAMEWORK: pytorch}, threads: NVTE_BUILD_THREADS_PER_JOB,
     source: docs/installation.rst of NVIDIA/TransformerEngine}
  transformer-engine-rocm:
    {package: transformer-engine, accelerator: rocm, env: {NVTE_USE_ROCM: 1}, told_by: {NVTE_ROCM_ARCH: "gfx942,gfx950"},
     source: README.rst of ROCm/TransformerEngine}
  transformer-engine-1-needs-driver:
    {package: transformer-engine, versions: <1.12, imports: [], note: Its core links libcuda.,
     source: transformer_engine/common/CMakeLists.txt of NVIDIA/TransformerEngine}
  transformer-engine-2-needs-driver:
    {package: transformer-engine, versions: ">=2.17,<2.19", imports: [], note: Its core links libcuda.,
     source: "https://github.com/NVIDIA/TransformerEngine/issues/3381"}
  transformer-engine-torch:
    build_requires: [pip]
    no_download: {NVTE_PYTORCH_FORCE_BUILD: "TRUE"}
    passes: [NVTE_CUDA_ARCHS, NVTE_FRAMEWORK, "NVTE_BUILD_*", "NVTE_WITH_*", "NVTE_PYTORCH_*", NVTE_UB_WITH_MPI,
             NVTE_ENABLE_NVSHMEM, NVTE_USE_ROCM, NVTE_ROCM_ARCH, CUDNN_PATH, MPI_HOME, NVSHMEM_HOME]
    told_by: {NVTE_CUDA_ARCHS: 80;90}
    imports: []
    files: ["transformer_engine/*transformer_engine_torch*.so"]
    source: engine-setup
    note: Only transformer-engine can load it.

  xformers:
    env: {XFORMERS_BUILD_TYPE: Release}
    no_download: {}
    passes: ["XFORMERS_*", NVCC_FLAGS, BUILD_VERSION]
    imports: [xformers]
    source: xformers-setup
  xformers-kernels:
    {package: xformers, versions: <0.0.36, files: ["xformers/_C*.so"], source: xformers-setup,
     note: "torch loads that library, and a failure is only logged."}
  xformers-cuda: {package: xformers, versions: <0.0.36, accelerator: cuda, env: {FORCE_CUDA: 1}, source: xformers-setup}
  xformers-flash: {package: xformers, versions: <0.0.35, gb_per_job: 9, source: xformers-setup, note: It holds flash-attn.}
  xformers-rocm:
    {package: xformers, accelerator: rocm, passes: [HIP_ARCHITECTURES], told_by: {HIP_ARCHITECTURES: gfx90a gfx942},
     source: xformers-setup}

  grouped-gemm:
    no_download: {GROUPED_GEMM_FORCE_BUILD: "TRUE"}
    passes: ["GROUPED_GEMM_*"]
    imports: [grouped_gemm_backend, grouped_gemm]
    source: gemm-setup
    note: The switch is for its fork, whose repository has the same name.
  nv-grouped-gemm:
    no_download: {GROUPED_GEMM_FORCE_BUILD: "TRUE"}
    passes: ["GROUPED_GEMM_*"]
    imports: [grouped_gemm_backend, grouped_gemm]
    prebuilt: ["https://github.com/fanshiqing/grouped_gemm/releases/download/v{version}/nv_grouped_gemm-{version}+cu{cuda_major}torch{torch}cxx11abi{abi}-{python_tag}-{python_tag}-linux_{machine}.whl"]
    source: gemm-setup

  apex: {no_download: {}, passes: ["APEX_*"], source: setup.py of NVIDIA/apex}
  apex-kernels:
    {package: apex, accelerator: cuda, when: {APEX_CUDA_EXT: 1}, imports: [apex, amp_C, fused_layer_norm_cuda],
     source: setup.py of NVIDIA/apex}

  megablocks: {no_download: {}, imports: [megablocks_ops, megablocks], source: megablocks-setup}
  megablocks-cub:
    package: megablocks
    accelerator: cuda
    prepare: test ! -f csrc/cumsum.h || sed -i -z -E 's/stream,\s*debug_synchronous\)/stream)/g' csrc/cumsum.h
    source: ["csrc/cumsum.h in its sdists, 0.5.1 to 0.10.0", "https://github.com/databricks/megablocks/issues/180"]
    note: It passes CUB an argument at its default value, which the CUB of CUDA 13 no longer takes.

limits:
  torch-has-cxx11-abi: {range: ">=2.7", source: recalled, evidence: secondary}
  # value: the variants for CUDA that had it first.
  torch-changes-abi: {range: ">=2.6,<2.7", value: ">=12.6", source: recalled, evidence: secondary}
  torch-has-stable-abi: {range: ">=2.9", source: hopper/setup.py of Dao-AILab/flash-attention}
  torch-brings-cudnn-8: {range: <2.4, source: recalled, evidence: secondary}
