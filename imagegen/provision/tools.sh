# shellcheck shell=bash
# The matrix's `tools`, each taken from the base where it is already there.

tool_ssh() {
  have sshd || [[ -x /usr/sbin/sshd ]] || os_need openssh-server
  have ssh || os_need openssh-client
  os_want pdsh # DeepSpeed's own way to the other nodes
  # The package makes host keys as it installs, and every container would share them.
  rm -f /etc/ssh/ssh_host_*
}

tool_mpi() {
  have mpirun && return
  os_need openmpi-bin
  # Distributions with rpm keep it off PATH.
  have mpirun || ln -s /usr/lib64/openmpi/bin/* /usr/local/bin/
}

tool_rdma() { have ibv_devinfo || os_need ibverbs-providers ibverbs-utils librdmacm1; }

# tool_collective_tests GIT_URL [ARCH...]
tool_collective_tests() {
  { have all_reduce_perf || have all_reduce_perf_mpi; } && return
  local repository=$1 source=/tmp/imagegen-collective-tests arch gencode='' targets='' mpi_home
  shift
  os_need git ca-certificates make g++
  [[ -f $(mpicxx --showme:incdirs 2>/dev/null | cut -d' ' -f1)/mpi.h ]] || os_need libopenmpi-dev
  mpi_home=$(dirname "$(PATH=$PATH:/usr/lib64/openmpi/bin mpicxx --showme:libdirs | cut -d' ' -f1)")
  for arch; do
    arch=${arch%+PTX}
    case $arch in
    gfx*) targets+=${targets:+,}$arch ;;
    [0-9]*) gencode+=" -gencode=arch=compute_${arch/./},code=sm_${arch/./}" ;;
    esac
  done
  git clone --depth 1 -- "$repository" "$source"
  make -C "$source" -j "${IMAGEGEN_JOBS:-$(nproc)}" MPI=1 "MPI_HOME=$mpi_home" \
    ${gencode:+"NVCC_GENCODE=$gencode"} ${targets:+"GPU_TARGETS=$targets"}
  install "$source"/build/*_perf /usr/local/bin/
  rm -rf "$source"
}
