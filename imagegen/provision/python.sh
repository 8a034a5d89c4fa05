# shellcheck shell=bash disable=SC2154
# The job's Python becomes `python` on PATH. imagegen's own scripts, which need 3.8, use /opt/imagegen/python.

python_says() { "$1" -c "import os, sys, sysconfig; print($2)"; }
python_version() { python_says "$1" '".".join(map(str, sys.version_info[:3]))'; }
python_is() { [[ $(python_version "$1"). == "$2".* ]]; }
python_has() { "$1" -c 'import importlib.util, sys; sys.exit(not importlib.util.find_spec(sys.argv[1]))' "$2"; }
python_is_recent() { have "$1" && [[ $(python_says "$1" 'sys.version_info >= (3, 8)') == True ]]; }
python_is_final() { [[ $(python_says "$1" 'sys.version_info.releaselevel') == final ]]; } # Ubuntu 22.04's 3.11 is not
python_is_distributions() { [[ $(python_says "$1" 'sys.prefix') == /usr ]]; }

standalone_python() {
  os_need python3-venv >&2
  /opt/imagegen/python -m venv /tmp/imagegen-uv
  /tmp/imagegen-uv/bin/pip install uv >&2
  export UV_PYTHON_INSTALL_DIR=/opt/imagegen/standalone UV_NO_CACHE=1
  /tmp/imagegen-uv/bin/uv python install --no-bin "$1" >&2 ||
    fail "neither the distribution nor uv could provide Python $1. Choose another python or os, or a base that has it"
  /tmp/imagegen-uv/bin/uv python find --managed-python "$1"
  rm -rf /tmp/imagegen-uv
}

other_python() {
  local name=python$1
  if { have "$name" && ! python_is_distributions "$name"; } || os_need "$name" "$name-venv" >&2 && python_is_final "$name"; then
    command -v "$name"
  else
    standalone_python "$1"
  fi
}

# provide_python FRAMEWORK [VERSION]
provide_python() {
  local framework=$1 wanted=${2:-} python=python
  python_is_recent python || python=python3
  python_is_recent "$python" || { os_install python3 && python=/usr/bin/python3; }
  python_is_recent "$python" || fail "the base's distribution has no Python 3.8 or newer. Choose a newer base"
  mkdir -p /opt/imagegen
  ln -sf "$(python_says "$python" 'os.path.realpath(sys.executable)')" /opt/imagegen/python

  if [[ -n $wanted ]] && ! python_is "$python" "$wanted"; then
    python=$(other_python "$wanted")
    "$python" -m venv /opt/imagegen/venv
  elif [[ :$PATH: == *:/opt/imagegen/venv/bin:* ]] && python_is_distributions "$python" && ! python_has "$python" "$framework"; then
    # Keep pip's packages apart from those that the distribution manages.
    python_has "$python" ensurepip || os_need python3-venv
    "$python" -m venv /opt/imagegen/venv
  elif [[ $python != python ]]; then
    python=$(command -v "$python")
    # /usr/bin/python may be the Python 2 that yum needs.
    case $python in /usr/bin/* | /bin/*) ln -sf "$python" /usr/local/bin/python ;; *) ln -sf "$python" "${python%/*}/python" ;; esac
  fi
  hash -r
  python_has python pip || os_need python3-pip
}

# provide_compiler [NAME...]: what compiling against Python takes, and these packages in the same transaction.
provide_compiler() {
  local headers=()
  if ! [[ -f $(python_says python 'sysconfig.get_paths()["include"]')/Python.h ]]; then
    headers=(python3-dev)
    [[ $(python_version python) == "$(python_version /usr/bin/python3)" ]] ||
      headers=("python$(python_says python 'sysconfig.get_python_version()')-dev")
  fi
  os_need g++ "${headers[@]}" "$@"
}
