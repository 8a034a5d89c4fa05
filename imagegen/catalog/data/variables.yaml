# Environment variables of the communication libraries that are often set wrongly.
version: 1

sources:
  nccl-env: NVIDIA/nccl docs/userguide/source/env.rst
  hccl-env: hicann/hccl docs/zh/user_guide/hccl_env/

# instead: the name is not read, and this one is meant. values, between: what it accepts.
variables:
  source: nccl-env
  NCCL_GDR_LEVEL: {instead: NCCL_NET_GDR_LEVEL}
  NCCL_IB_GDR_LEVEL: {instead: NCCL_NET_GDR_LEVEL, note: It was renamed in NCCL 2.4.}
  NCCL_NET_GDR_LEVEL: {values: [LOC, PIX, PXB, PHB, SYS], between: [0, 5]}
  NCCL_DEBUG: {values: [VERSION, WARN, INFO, ABORT, TRACE]}
  NCCL_SOCKET_FAMILY: {values: [AF_INET, AF_INET6]}
  NCCL_IB_DISABLE: {between: [0, 1]}
  NCCL_IB_GID_INDEX: {between: [-1, 255]}
  NCCL_IB_QPS_PER_CONNECTION: {between: [1, 128]}
  NCCL_IB_RETRY_CNT: {between: [0, 7]}
  NCCL_CROSS_NIC: {between: [0, 2]}
  NCCL_IB_TC: {between: [0, 255]}
  HCCL_CONNECT_TIMEOUT: {between: [120, 7200], source: hccl-env}
  HCCL_IF_BASE_PORT: {between: [1024, 65520], source: hccl-env}
  CUDA_DEVICE_ORDER: {values: [FASTEST_FIRST, PCI_BUS_ID], source: CUDA's programming guide, evidence: secondary}
  # Names with nothing to check. They let a misspelling be recognised; not each was looked up in the manual.
  NCCL_ALGO: {}
  NCCL_BUFFSIZE: {}
  NCCL_DEBUG_FILE: {}
  NCCL_DEBUG_SUBSYS: {}
  NCCL_IB_ADDR_FAMILY: {}
  NCCL_IB_HCA: {}
  NCCL_IB_ROCE_VERSION_NUM: {}
  NCCL_IB_SL: {}
  NCCL_IB_TIMEOUT: {}
  NCCL_IGNORE_CPU_AFFINITY: {}
  NCCL_NET_GDR_READ: {}
  NCCL_P2P_DISABLE: {}
  NCCL_P2P_LEVEL: {}
  NCCL_PROTO: {}
  NCCL_PXN_DISABLE: {}
  NCCL_SHM_DISABLE: {}
  NCCL_SOCKET_IFNAME: {}
  NCCL_SOCKET_NTHREADS: {}
  NCCL_TOPO_DUMP_FILE: {}
  NCCL_TOPO_FILE: {}
  GLOO_SOCKET_IFNAME: {source: recalled, evidence: secondary}
  HCCL_IF_IP: {source: hccl-env}
  HCCL_SOCKET_IFNAME: {source: hccl-env}

limits:
  nccl-picks-gid:
    range: ">=2.21"
    source: NVIDIA/nccl docs/userguide/source/troubleshooting/networking_troubleshooting.rst
  nccl-most-hcas: {value: 32, source: nccl-env}
