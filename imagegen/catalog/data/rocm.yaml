# AMD's ROCm. Release 7.14 follows 7.2. Tags are as their sources cite them, and the lists of tags are not complete.
version: 1

sources:
  rocm-matrix: ROCm/ROCm docs/compatibility/compatibility-matrix-historical-6.0.csv
  rocm-docs: ROCm/ROCm docs, links to Docker Hub
  rocm-7-page: a copy of AMD's page "PyTorch on ROCm" for 7.0.0
  rocm-tags: public files that name the tag

families:
  rocm:
    base: docker.io/rocm/pytorch:rocm{rocm}_{os}_py{python}_pytorch_release_{torch}
    bare_base: docker.io/rocm/dev-ubuntu-{ubuntu}:{tag}
    defaults: {rocm: 7.2, os: ubuntu24.04, suffix: -complete}
    platforms: [linux/amd64]
    index: https://download.pytorch.org/whl/{variant}
    protected: [torch, torchvision, torchaudio, triton, pytorch-triton-rocm, triton-rocm, apex]
    collective_tests: https://github.com/ROCm/rccl-tests.git
    source: [rocm-docs, torch-matrix]

devices:
  amd:
    example: MI300X
    paths: [/dev/kfd, /dev/dri]
    groups: {video: 44, render: 109}
    cap_add: [SYS_PTRACE]
    security_opt: [seccomp=unconfined]
    visible: ROCR_VISIBLE_DEVICES
    kubernetes_resource: amd.com/gpu
    cdi_kind: amd.com/gpu
    apptainer_flag: --rocm
    source: [ROCm/rocm-install-on-linux docs/how-to/docker.rst, cluster-files]
    note: >-
      Only the two paths are required. The group `render` comes from users' commands. Both ids were not looked up: they
      are fallbacks, and `.env` gives the host's own.

amd_gpus:
  source: [ROCm/ROCm docs/reference/gpu-arch-specs.rst, ROCm/TheRock cmake/therock_amdgpu_targets.cmake]
  gfx900: {names: [MI25], wavefront: 64}
  gfx906: {names: [MI50, MI60], wavefront: 64}
  gfx908: {names: [MI100], wavefront: 64}
  gfx90a: {names: [MI210, MI250, MI250X], wavefront: 64}
  gfx942: {names: [MI300A, MI300X, MI325X], wavefront: 64}
  gfx950: {names: [MI350X, MI355X], wavefront: 64, first: 7.0}
  gfx1250: {names: [MI450, MI455X], wavefront: 32}
  gfx1030: {names: [Radeon PRO W6800, Radeon PRO V620, RX 6800], wavefront: 32}
  gfx1100: {names: [Radeon PRO W7900, RX 7900 XTX], wavefront: 32}
  gfx1101: {names: [RX 7800 XT], wavefront: 32}
  gfx1151: {names: [Strix Halo], wavefront: 32}
  gfx1200: {names: [RX 9060], wavefront: 32}
  gfx1201: {names: [RX 9070], wavefront: 32}
  gfx1102: {wavefront: 32}
  gfx1150: {wavefront: 32}

# archs, torch: what AMD supports. The wheels cover more: see `torch_rocm_archs`.
rocm:
  source: rocm-matrix
  6.0: {os: [ubuntu20.04, ubuntu22.04], archs: [gfx908, gfx90a, gfx942, gfx1030, gfx1100], torch: [1.13, 2.0, 2.1]}
  6.1: {os: [ubuntu20.04, ubuntu22.04], archs: [gfx908, gfx90a, gfx942, gfx1030, gfx1100], torch: [1.13, 2.0, 2.1]}
  6.2:
    os: [ubuntu22.04, ubuntu24.04]
    archs: [gfx908, gfx90a, gfx942, gfx1030, gfx1100]
    torch: [1.13, 2.0, 2.1, 2.2, 2.3]
  6.3: {os: [ubuntu22.04, ubuntu24.04], archs: [gfx908, gfx90a, gfx942, gfx1030, gfx1100], torch: [1.13, 2.2, 2.3, 2.4]}
  6.4: {os: [ubuntu22.04, ubuntu24.04], evidence: secondary, source: rocm-tags}
  7.0: {os: [ubuntu22.04, ubuntu24.04], evidence: secondary, source: rocm-tags}
  7.1: {os: [ubuntu22.04, ubuntu24.04], evidence: secondary, source: rocm-tags}
  7.2: {os: [ubuntu22.04, ubuntu24.04], evidence: secondary, source: rocm-tags}
  7.14: {os: [ubuntu24.04, ubuntu26.04], evidence: secondary, source: rocm-tags}
  10.1: {evidence: unverified, source: rocm-tags, note: "It is cited in late 2026, but no support table was found."}

# Tags of rocm/pytorch. A tag spells out its contents, so a row needs no fields.
rocm_images:
  source: rocm-tags
  evidence: secondary
  rocm6.1_ubuntu22.04_py3.10_pytorch_2.1.2: {}
  rocm6.3.3_ubuntu24.04_py3.12_pytorch_release_2.4.0: {source: rocm-docs, evidence: primary}
  rocm6.3.3_ubuntu22.04_py3.10_pytorch_release_2.4.0: {source: rocm-docs, evidence: primary}
  rocm6.3.3_ubuntu22.04_py3.9_pytorch_release_2.4.0: {source: rocm-docs, evidence: primary}
  rocm6.3.3_ubuntu22.04_py3.10_pytorch_release_2.3.0: {source: rocm-docs, evidence: primary}
  rocm6.3.3_ubuntu22.04_py3.10_pytorch_release_2.2.1: {source: rocm-docs, evidence: primary}
  rocm6.3.3_ubuntu20.04_py3.9_pytorch_release_2.2.1: {source: rocm-docs, evidence: primary}
  rocm7.0_ubuntu24.04_py3.12_pytorch_release_2.7.1: {source: rocm-7-page, evidence: primary}
  rocm7.0_ubuntu22.04_py3.10_pytorch_release_2.7.1: {source: rocm-7-page, evidence: primary}
  rocm7.0_ubuntu24.04_py3.12_pytorch_release_2.6.0: {source: rocm-7-page, evidence: primary}
  rocm7.0_ubuntu22.04_py3.10_pytorch_release_2.6.0: {source: rocm-7-page, evidence: primary}
  rocm7.0_ubuntu24.04_py3.12_pytorch_release_2.5.1: {source: rocm-7-page, evidence: primary}
  rocm6.4_ubuntu22.04_py3.10_pytorch_release_2.6.0: {}
  rocm6.4_ubuntu24.04_py3.12_pytorch_release_2.6.0: {}
  rocm6.4.1_ubuntu24.04_py3.12_pytorch_release_2.6.0: {}
  rocm6.4.2_ubuntu24.04_py3.12_pytorch_release_2.6.0: {}
  rocm6.4.3_ubuntu24.04_py3.12_pytorch_release_2.6.0: {}
  rocm6.4.4_ubuntu22.04_py3.10_pytorch_release_2.6.0: {}
  rocm6.4.4_ubuntu24.04_py3.12_pytorch_release_2.7.1: {}
  rocm7.0.2_ubuntu22.04_py3.10_pytorch_release_2.7.1: {}
  rocm7.0.2_ubuntu24.04_py3.12_pytorch_release_2.8.0: {}
  rocm7.1_ubuntu22.04_py3.10_pytorch_release_2.8.0: {}
  rocm7.1_ubuntu24.04_py3.12_pytorch_release_2.8.0: {}
  rocm7.1.1_ubuntu24.04_py3.12_pytorch_release_2.10.0: {}
  rocm7.2_ubuntu22.04_py3.10_pytorch_release_2.9.1: {}
  rocm7.2_ubuntu24.04_py3.12_pytorch_release_2.8.0: {}
  rocm7.2_ubuntu24.04_py3.12_pytorch_release_2.9.1: {}
  rocm7.2_ubuntu24.04_py3.12_pytorch_release_2.10.0: {}
  rocm7.2.1_ubuntu24.04_py3.12_pytorch_release_2.9.1: {}
  rocm7.2.4_ubuntu24.04_py3.12_pytorch_release_2.10.0: {}
  rocm7.14_ubuntu24.04_py3.12_pytorch_release_2.12.0: {}
  rocm7.14_ubuntu24.04_py3.13_pytorch_release_2.12.0: {}
  rocm7.14.1_ubuntu26.04_py3.14_pytorch_release_2.12.0: {}

# Tags of rocm/dev-ubuntu-*, for torch's own wheels. Only those with a suffix have the libraries' headers.
rocm_dev_images:
  source: rocm-tags
  evidence: secondary
  6.1: {os: ubuntu22.04}
  6.2: {os: ubuntu22.04}
  6.2-complete: {os: ubuntu22.04}
  6.3.2: {os: ubuntu22.04}
  6.3.4-complete: {os: ubuntu22.04}
  6.4: {os: ubuntu22.04}
  6.4-complete: {os: ubuntu22.04}
  6.4.1: {os: ubuntu22.04}
  6.4.3: {os: ubuntu22.04}
  7.1.1-complete: {os: ubuntu24.04}
  7.2-complete: {os: ubuntu24.04}
  7.2.1-complete: {os: ubuntu24.04}
  7.2.3-complete: {os: ubuntu24.04}
  7.2.4: {os: ubuntu24.04}
  7.2.4-complete: {os: ubuntu24.04}
  7.14.0-full: {os: ubuntu24.04}
