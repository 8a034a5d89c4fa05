# Part of imagegen. `bash THIS-FILE COMMAND...` runs one command of a build.
# shellcheck shell=bash
# The vendor's environment scripts, which IMAGEGEN_VENDOR_SCRIPTS lists.

# Without this option, the script of Ascend's ATB imports torch twice to find its C++ ABI.
atb_option() {
  if [[ -s /etc/imagegen/atb-option ]]; then
    cat /etc/imagegen/atb-option
  elif [[ ${ATB_HOME_PATH:-} == *cxx_abi_0 ]]; then
    echo --cxx_abi=0
  else
    echo --cxx_abi=1
  fi
}

# Those that exist, one a line. A file with two names is given once.
vendor_scripts() {
  local scripts script earlier found=()
  IFS=: read -ra scripts <<<"${IMAGEGEN_VENDOR_SCRIPTS:-}"
  for script in "${scripts[@]}"; do
    [[ -f $script ]] || continue
    for earlier in "${found[@]}"; do [[ ! $script -ef $earlier ]] || continue 2; done
    found+=("$script")
    echo "$script"
  done
}

load_vendor_scripts() {
  local imagegen_scripts imagegen_script
  mapfile -t imagegen_scripts < <(vendor_scripts)
  for imagegen_script in "${imagegen_scripts[@]}"; do
    case $imagegen_script in
    */atb/set_env.sh) load "$imagegen_script" "$(atb_option)" ;;
    *) load "$imagegen_script" ;;
    esac
  done
}

# find_toolkit VERSION required|optional
# Some images have the toolkit only in a folder such as /opt/dtk-24.04.1, which then gets its usual name too.
find_toolkit() {
  local scripts script folder found
  IFS=: read -ra scripts <<<"$IMAGEGEN_VENDOR_SCRIPTS"
  for script in "${scripts[@]}"; do
    folder=${script%/*}
    [[ ! -e $folder ]] || continue
    found=$folder-$1/${script##*/}
    [[ -f $found ]] || found=$(printf '%s\n' "$folder"?*/"${script##*/}" | sort -V | tail -n 1)
    [[ ! -f $found ]] || ln -sfn "${found%/*}" "$folder"
  done
  [[ -z $(vendor_scripts) ]] || return 0
  local lack="the base has no script that sets up the vendor's toolkit: looked for ${IMAGEGEN_VENDOR_SCRIPTS//:/, }."
  [[ $2 == optional ]] || fail "$lack Choose a base with the toolkit. To build all the same, add base-differs to \`allow\`."
  note "warning: $lack"
}

# Whoever can pull a vendor's image has the private keys that were baked into it.
drop_host_keys() {
  compgen -G '/etc/ssh/ssh_host_*' >/dev/null || return 0
  rm -f /etc/ssh/ssh_host_*
  note "the base's ssh host keys were removed. For an sshd of your own, run \`ssh-keygen -A\` when the container starts."
}

# Read once here, so that no later step and no container pays for it. Without torch the base's choice stays.
record_atb_option() {
  [[ $(vendor_scripts) == */atb/set_env.sh* ]] || return 0
  local query='import torch; print("--cxx_abi=%d" % torch.compiled_with_cxx11_abi())' option
  option=$(python -c "$query" 2>/dev/null | tail -n 1) || option=$(atb_option)
  echo "$option" >/etc/imagegen/atb-option
}

# shellcheck shell=bash
# The site's indexes, certificates, proxies and secrets, for one command. None of them reaches a layer.
# shellcheck disable=SC2034
cache=/var/cache/imagegen
scratch=/dev/shm/imagegen # memory, which lasts for one RUN
mkdir -p "$scratch" /etc/imagegen
export IMAGEGEN_IMAGE_PATH=$PATH IMAGEGEN_SITE=${BASH_SOURCE[0]}

# load SCRIPT [ARGUMENT...]. Vendors' scripts are not written for `set -eu`, and must not see our arguments.
load() {
  local script=$1
  shift
  # shellcheck disable=SC1090
  [[ ! -s $script ]] || . "$script"
}
# A proxy given as a build argument wins over the site's.
given=$(export -p | grep -iE '^declare -x (https?|no)_proxy=')
load_vendor_scripts
for script in /etc/imagegen/build-env.sh /run/secrets/site /run/secrets/host; do load "$script"; done
eval "$given"

set -eo pipefail

fail() {
  echo "imagegen: $*" >&2
  exit 1
}

# The last step says these, so that they are heard even when the step that wrote them comes from the cache.
note() { echo "$*" >>/etc/imagegen/notes; }

for secret in /run/secrets/*; do
  name=${secret##*/}
  # Podman mounts the host's subscription files here too.
  [[ -f $secret && $name =~ ^[A-Za-z_][A-Za-z0-9_]*$ && ! $name =~ ^(site|host|ca_bundle)$ ]] || continue
  export "$name=$(tr -d '\0' <"$secret")"
done
if [[ -s /run/secrets/ca_bundle ]]; then
  export {PIP_CERT,SSL_CERT_FILE,REQUESTS_CA_BUNDLE,CURL_CA_BUNDLE,GIT_SSL_CAINFO}=/run/secrets/ca_bundle
fi
# apt and curl read only the lower-case names.
for name in HTTP_PROXY HTTPS_PROXY NO_PROXY; do
  [[ -z ${!name:-} ]] || export "${name,,}=${!name}"
done
export GIT_TERMINAL_PROMPT=0 DEBIAN_FRONTEND=noninteractive

# build_env LINE...: shell lines for every later step.
build_env() { printf '%s\n' "$@" >/etc/imagegen/build-env.sh; }

# shell LINE...: one of the user's steps.
shell() {
  keep_protected
  # Our variable would win over what such a step configures.
  [[ $* =~ pip3?[.\ ]conf ]] || drop_dead_index
  local IFS=$'\n'
  bash -eo pipefail -c "$*"
}

# shellcheck shell=bash disable=SC2154
# System packages, users and groups, on bases with apt, dnf or yum.

have() { type -P "$1" >/dev/null; }

rpm_names() {
  local name
  for name; do
    case $name in
    g++) echo gcc-c++ ;;
    libgomp1) echo libgomp ;;
    libopenmpi-dev) echo openmpi-devel ;;
    openmpi-bin) echo openmpi ;;
    openssh-client) echo openssh-clients ;;
    ibverbs-providers) echo rdma-core ;;
    ibverbs-utils) echo libibverbs-utils ;;
    librdmacm1) echo librdmacm ;;
    python3-venv) echo python3-pip ;;
    python3.*-venv) ;;
    *-dev) echo "${name}el" ;;
    *) echo "$name" ;;
    esac
  done
}

# The mirror stands in for each repository's host, and may already end in the distribution's own folder.
mirror_root() { sed -E 's#/+$##; s#/(debian|ubuntu|ubuntu-ports|centos|openeuler)$##' <<<"$IMAGEGEN_OS_MIRROR"; }

apt_install() {
  local state=$cache/apt/$distribution options=(-o Acquire::Retries=3 -o Dpkg::Use-Pty=0 -o APT::Sandbox::User=root)
  mkdir -p "$state"/{lists,archives}/partial
  options+=(-o "Dir::State::Lists=$state/lists" -o "Dir::Cache=$scratch" -o "Dir::Cache::archives=$state/archives")
  options+=(-o Dir::Cache::pkgcache= -o Dir::Cache::srcpkgcache=)
  [[ -z ${SSL_CERT_FILE:-} ]] || options+=(-o "Acquire::https::CaInfo=$SSL_CERT_FILE")
  local sources=/etc/apt
  if [[ -n ${IMAGEGEN_OS_MIRROR:-} ]]; then
    sources=$scratch/apt
    mkdir -p "$sources/sources.list.d"
    cp -r /etc/apt/sources.list* "$sources"
    local root
    root=$(mirror_root | sed 's/[\\&#]/\\&/g')
    find "$sources" -type f -exec sed -Ei "s#https?://[^/ ]+/(debian|ubuntu)#$root/\\1#" {} +
    options+=(-o "Dir::Etc::SourceList=$sources/sources.list" -o "Dir::Etc::SourceParts=$sources/sources.list.d")
  fi
  local stamp
  stamp=$state/updated-$(find "$sources"/sources.list* -type f -exec cat {} + | cksum | tr -d ' ')
  (
    flock 9
    # The stages of one build share an update.
    if [[ -z $(find "$stamp" -mmin -15 2>/dev/null) ]]; then
      rm -f "$state"/updated-*
      command apt-get "${options[@]}" -o APT::Update::Error-Mode=any update -q && touch "$stamp"
    fi
    command apt-get "${options[@]}" install -y -q --no-install-recommends "$@"
  ) 9>"$state/lock"
}

rpm_install() {
  local state=$cache/rpm/$distribution manager=yum
  local options=(-y --setopt=keepcache=1 --setopt=install_weak_deps=0 --setopt=skip_missing_names_on_install=0)
  have dnf && manager=dnf
  mkdir -p "$state"
  [[ -z ${SSL_CERT_FILE:-} ]] || options+=("--setopt=sslcacert=$SSL_CERT_FILE")
  if [[ -n ${IMAGEGEN_OS_MIRROR:-} ]]; then
    cp -r /etc/yum.repos.d "$scratch"
    local root
    root=$(mirror_root | sed 's/[\\&#]/\\&/g')
    sed -Ei "/^(mirrorlist|metalink)=/d; s#^\\#? ?baseurl=https?://[^/]+#baseurl=$root#" "$scratch"/yum.repos.d/*.repo
    options+=("--setopt=reposdir=$scratch/yum.repos.d")
  fi
  flock "$state/lock" "$manager" install "${options[@]}" "--setopt=cachedir=$state" "$@"
}

# os_install NAME...: by this distribution's own names.
os_install() {
  local distribution
  # shellcheck disable=SC1091
  distribution=$(. /etc/os-release && echo "$ID-${VERSION_ID:-}-$(uname -m)")
  if have dnf || have yum; then rpm_install "$@"; elif have apt-get; then apt_install "$@"; else
    fail "the base has neither apt, dnf nor yum to install $* with"
  fi
}

# os_need NAME...: by Debian's names, and only what the base lacks.
os_need() {
  local name missing=()
  if have dnf || have yum; then
    for name in $(rpm_names "$@"); do have "$name" || rpm -q --quiet "$name" || missing+=("$name"); done
  else
    for name; do
      have "$name" || [[ $(dpkg-query -Wf '${db:Status-Status}' "$name" 2>/dev/null) == installed ]] || missing+=("$name")
    done
  fi
  ((${#missing[@]} == 0)) || os_install "${missing[@]}"
}

# apt-get install FLAG... NAME...: with the site's mirror and a shared cache, and through dnf or yum on a base with those.
# With --no-upgrade it is os_need, and asks no server if nothing is missing.
apt-get() {
  local install=os_install
  shift
  while [[ $1 == -* ]]; do
    [[ $1 != --no-upgrade ]] || install=os_need
    shift
  done
  $install "$@"
}

# os_want NAME...: like os_need, for what the build can do without.
os_want() { os_need "$@" || echo "imagegen: going on without $*"; }

# add_group NAME GID
add_group() { getent group "$1" >/dev/null || groupadd --non-unique --gid "$2" "$1"; }

# add_user USER[:GROUP] WORKDIR [GROUP...]
add_user() {
  local user=${1%%:*} group=${1#*:} owner=$1 workdir=$2 extra
  shift 2
  [[ $group == "$user" || $group =~ ^[0-9]+$ ]] || getent group "$group" >/dev/null || groupadd "$group"
  if ! getent passwd "$user" >/dev/null; then
    if [[ $user =~ ^[0-9]+$ ]]; then useradd --no-log-init --create-home --shell /bin/bash --uid "$user" "user$user"
    elif getent group "$user" >/dev/null; then useradd --create-home --shell /bin/bash --gid "$user" "$user"
    else useradd --create-home --shell /bin/bash "$user"; fi
  fi
  for extra; do usermod --append --groups "$extra" "$(id -un "$user")"; done
  mkdir -p "$workdir"
  chown "$owner" "$workdir"
}

# list_files FOLDER: writes each path of this image there, with its size and time.
list_files() {
  mkdir "$1"
  find / -xdev -path "$1" -prune -o -printf '%s %Ts\t%p\0' >"$1/files"
}

# carry_over ROOT FOLDER: takes from that file system what `provision carry` has listed in its FOLDER.
carry_over() {
  cd /
  xargs -0r rm -rf -- <"$1$2/in-the-way"
  tar -C "$1" --create --numeric-owner --xattrs --no-recursion --null --files-from="$1$2/moving" |
    tar --extract --numeric-owner --xattrs --xattrs-include='security.capability' --warning=no-timestamp
  xargs -0r rm -rf -- <"$1$2/removed"
  cp -r --remove-destination "$1$2/written/." /
  /sbin/ldconfig
}

# shellcheck shell=bash disable=SC2154
# Private repositories, for the commands that follow in this RUN. git's settings stay in memory, and no URL gets a login.
if [[ -s $scratch/gitconfig ]]; then
  export GIT_CONFIG_PARAMETERS="${GIT_CONFIG_PARAMETERS:+$GIT_CONFIG_PARAMETERS }'include.path=$scratch/gitconfig'"
fi
[[ ! -s $scratch/ssh_config ]] || export GIT_SSH_COMMAND="ssh -F $scratch/ssh_config"

# git_login ORIGIN FILE [PREFIX...]: if that server asks, it gets the file's TOKEN or USER:TOKEN. The prefixes lead there too.
git_login() {
  local login prefix answer=$scratch/login-${2##*/}
  login=$(tr -d '\r\n' 2>/dev/null <"$2") || true
  [[ -n $login ]] || return 0 # a public repository needs none
  [[ $login == *:* ]] || login=x-access-token:$login
  printf 'username=%s\npassword=%s\n' "${login%%:*}" "${login#*:}" >"$answer"
  {
    # The empty helper drops those of the base, which might store the token.
    printf '[credential "%s"]\nhelper =\nhelper = "!cat %s #"\n' "$1" "$answer"
    for prefix in "${@:3}"; do printf '[url "%s/"]\ninsteadOf = %s\n' "$1" "$prefix"; done
  } >>"$scratch/gitconfig"
}

# git_ssh HOST...: through the builder's agent, and only to servers whose keys the host knows.
git_ssh() {
  [[ -S ${SSH_AUTH_SOCK:-} ]] || fail "ssh to $* needs a key. Build with \`--ssh default\`."
  [[ -s /run/secrets/git-known-hosts ]] ||
    fail "no host key of $* is known. Connect once with ssh, and run \`imagegen render\`." \
      "Bake takes a known_hosts file from \$IMAGEGEN_GIT_KNOWN_HOSTS."
  have ssh || os_need openssh-client
  printf '%s\n' 'BatchMode yes' 'StrictHostKeyChecking yes' 'CheckHostIP no' 'GlobalKnownHostsFile /dev/null' \
    'UserKnownHostsFile /run/secrets/git-known-hosts' >"$scratch/ssh_config"
  [[ ! -f /run/secrets/git-ssh-config ]] || cat /run/secrets/git-ssh-config >>"$scratch/ssh_config"
}

# shellcheck shell=bash disable=SC2154
# The job's Python becomes `python` on PATH. imagegen's own scripts, which need 3.8, use /opt/imagegen/python.

python_says() { "$1" -c "import os, sys, sysconfig; print($2)"; }
python_version() { python_says "$1" '".".join(map(str, sys.version_info[:3]))'; }
python_is() { [[ $(python_version "$1"). == "$2".* ]]; }
python_has() { (cd / && "$1" -c 'import importlib.util, sys; sys.exit(not importlib.util.find_spec(sys.argv[1]))' "$2"); }
python_is_recent() { have "$1" && [[ $(python_says "$1" 'sys.version_info >= (3, 8)') == True ]]; }
python_is_final() { [[ $(python_says "$1" 'sys.version_info.releaselevel') == final ]]; } # Ubuntu 22.04's 3.11 is not
python_is_distributions() { [[ $(python_says "$1" 'sys.prefix') == /usr ]]; }

standalone_python() {
  os_need python3-venv >&2
  drop_dead_index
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

# provide_python FRAMEWORK [VERSION]. With a FRAMEWORK of -, none will be installed.
provide_python() {
  local framework=$1 wanted=${2:-} python=python
  python_is_recent python || python=python3
  python_is_recent "$python" || { os_install python3 && python=/usr/bin/python3; }
  python_is_recent "$python" || fail "the base's distribution has no Python 3.8 or newer. Choose a newer base"
  mkdir -p /opt/imagegen
  ln -sf "$(python_says "$python" 'os.path.realpath(sys.executable)')" /opt/imagegen/python

  if [[ -n $wanted ]] && ! python_is "$python" "$wanted"; then
    ! python_has "$python" "$framework" ||
      note "the base's $framework is for Python $(python_version "$python"), so Python $wanted gets another."
    python=$(other_python "$wanted")
    "$python" -m venv /opt/imagegen/venv
  elif [[ $framework != - ]] && python_is_distributions "$python" && ! python_has "$python" "$framework"; then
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

# The first of the base's Pythons that has torch. An environment that only a login activates is not on PATH.
python_with_torch() {
  local python
  for python in $(type -ap python python3) /opt/venv/bin/python /opt/conda/envs/*/bin/python /opt/conda/bin/python; do
    python_is_recent "$python" && python_has "$python" torch && echo "$python" && return
  done
  return 1
}

# put_first PYTHON: in the place that the image's PATH starts with.
put_first() {
  local prefix first=/opt/imagegen/venv
  prefix=$(python_says "$1" sys.prefix)
  mkdir -p /opt/imagegen
  if [[ $prefix == /usr || $prefix == /usr/local ]]; then
    mkdir -p $first/bin
    printf '#!/bin/sh\nexec python -m pip "$@"\n' | tee $first/bin/pip >$first/bin/pip3
    chmod 755 $first/bin/pip{,3}
    ln -s "$1" $first/bin/python
    ln -s "$1" $first/bin/python3
  else
    ln -sT "$prefix" $first
  fi
  hash -r
}

# keep_python required|expected|optional [VERSION [asked]]: the job's Python is the one with the base's torch.
# VERSION is for a base that has none, unless the user has asked for it.
keep_python() {
  local wanted=${2:-} python usual=python
  if ! python=$(python_with_torch); then
    case $1 in
    required) fail "\`torch: base\` keeps the base's torch, but no Python of $IMAGEGEN_BASE has one." \
      "Name a version in \`torch\`, or choose a base with torch." ;;
    expected) provide_python - ;;
    optional) provide_python torch "$wanted" ;;
    esac
    return
  fi
  [[ -z ${3:-} ]] || python_is "$python" "$wanted" ||
    fail "the base's torch is for Python $(python_version "$python"), but \`python\` is $wanted." \
      "Leave \`python\` out to keep that torch, or name a version in \`torch\` to install another."
  python_is_recent python || usual=python3
  [[ $python == "$(command -v $usual)" ]] || put_first "$python"
  provide_python -
}

# What compiling against the job's Python takes, by Debian's name; nothing if it is there.
python_headers() {
  [[ ! -f $(python_says python 'sysconfig.get_paths()["include"]')/Python.h ]] || return 0
  if [[ $(python_version python) == "$(python_version /usr/bin/python3)" ]]; then echo python3-dev
  else echo "python$(python_says python 'sysconfig.get_python_version()')-dev"; fi
}

# shellcheck shell=bash disable=SC2154
# The lock's versions and hashes, for either installer.
hashes=/run/imagegen/hashes.txt

# pin NAME==VERSION...: for the installs that follow in this RUN. What a project's own lock holds is left to that.
pin() {
  printf '%s\n' "$@" | grep -v -e '^$' -f <(sed -n "s/\(.*\)==.*# by the project's lock$/^\1[=>]/p" "$constraints" 2>/dev/null) \
    >"$scratch/pins.txt" || true
}

# The lines of the hashes that belong to those pins and to the overrides.
pinned_hashes() {
  [[ ! -f $hashes ]] || sed -E 's/\[.*\]| *;.*//g' "$scratch"/{pins,overrides}.txt 2>/dev/null |
    awk 'FILENAME == "-" { pinned[$1]; next } $1 in pinned' - "$hashes" || true
}

# Given one hash, pip demands them of all in the call, and a folder or a repository has none. So the lock's take the
# place of the index's own, which pip checks after each download and before it runs anything of the file.
checking_pip='
import re, runpy, sys
sys.path[:] = [path for path in sys.path if path]
from pip._internal.req.req_install import InstallRequirement
from pip._internal.utils.hashes import Hashes
pins, lines, usual = open(sys.argv.pop(1)).read().split(), open(sys.argv.pop(1)), InstallRequirement.hashes
locked = {line.split("==")[0]: (line.split()[0], re.findall("sha256:(\\w+)", line)) for line in lines}
def hashes(self, trust_internet=True):
    pin, known = locked.get(re.sub("[-_.]+", "-", self.name or "").lower(), ("", None))
    if known and trust_internet and self.link and not self.original_link:
        # An overridden package may come in another version first.
        if pin in pins or re.search("-%s([-+]|.tar|.zip)" % re.escape(pin.split("==")[1]), self.link.filename):
            return Hashes({"sha256": known})
    return usual(self, trust_internet)
InstallRequirement.hashes = hashes
runpy.run_module("pip", run_name="__main__", alter_sys=True)
'

# pinned_pip ARGUMENT...
pinned_pip() {
  local program=(-m pip) options=()
  if [[ $1 == install ]]; then
    [[ ! -s $scratch/pins.txt ]] || options=("--constraint=$scratch/pins.txt")
    pinned_hashes >"$scratch/hashes.txt"
    touch "$scratch/pins.txt"
    [[ ! -s $scratch/hashes.txt ]] || program=(-c "$checking_pip" "$scratch"/{pins,hashes}.txt)
  fi
  python "${program[@]}" "$@" "${options[@]}"
}

# pinned_uv ARGUMENT...
pinned_uv() {
  local file options=()
  pinned_hashes >"$scratch/hashes.txt"
  for file in "$scratch"/{pins,hashes}.txt; do [[ ! -s $file ]] || options+=("--constraints=$file"); done
  run_uv "$@" "${options[@]}"
}

# when_resolving COMMAND...: one of those that only `imagegen lock` brings along.
when_resolving() { [[ ! -e $scratch/resolving.txt ]] || "$@"; }

# shellcheck shell=bash disable=SC2154
# What pip is given in a build, whether imagegen calls it or one of the user's steps does.
constraints=/etc/imagegen/constraints.txt
export PIP_BREAK_SYSTEM_PACKAGES=1 PIP_ROOT_USER_ACTION=ignore PIP_NO_INPUT=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_PROGRESS_BAR=off
[[ ! -d /run/imagegen/wheelhouse ]] || export PIP_FIND_LINKS="/run/imagegen/wheelhouse ${PIP_FIND_LINKS:-}"
unset PIP_NO_CACHE_DIR

# Downloads are shared by all builds. Wheels that pip builds are not: it files them under their source's address alone,
# whatever torch, toolkit, targets, variables and libraries they were built with.
if [[ -d $cache ]]; then
  PIP_CACHE_DIR=$(mktemp -d /tmp/imagegen-pip.XXXXXX)
  export PIP_CACHE_DIR
  # shellcheck disable=SC2064
  trap "rm -rf $PIP_CACHE_DIR" EXIT
  mkdir -p "$cache"/pip/http{,-v2}
  ln -s "$cache"/pip/http{,-v2} "$PIP_CACHE_DIR"
fi

# nvidia-pyindex wrote an index into older NGC images that no longer resolves, and pip would retry it for each package.
drop_dead_index() {
  local dead='//pypi\.ngc\.nvidia\.com([:/[:space:]]|$)' indexes python
  [[ -z ${PIP_EXTRA_INDEX_URL:-} ]] || return 0
  # pip is slow to start, so it is asked only if one of its files has the name.
  python=$(command -v python || command -v python3)
  grep -Eqs "$dead" {/etc,/etc/xdg/pip,~/.pip,"${XDG_CONFIG_HOME:-$HOME/.config}/pip",/usr,"${python%/bin/*}"}/pip.conf \
    "${PIP_CONFIG_FILE:-}" || return 0
  # Sorted, the section `install` comes after `global`, over which it wins.
  indexes=$("$python" -m pip config list 2>/dev/null | sort |
    sed -En "s/^(global|install)\.extra-index-url='(.*)'$/\2/p" | tail -n 1 | sed -E 's/\\[nt]| /\n/g') || return 0
  grep -Eq "$dead" <<<"$indexes" || return 0
  # pip ignores an empty value, but takes a blank one as no index.
  PIP_EXTRA_INDEX_URL="$(sed -E "\#$dead#d" <<<"$indexes" | tr '\n' ' ') "
  export PIP_EXTRA_INDEX_URL
}

keep_protected() { [[ ! -f $constraints ]] || export PIP_CONSTRAINT="${PIP_CONSTRAINT:-} $constraints"; }

# override REQUIREMENT...: for uv's installs that follow in this RUN. pip has no such thing, so they are also installed last.
override() { printf '%s\n' "$@" >"$scratch/overrides.txt"; }

# only_from INDEX COMMAND...
only_from() {
  [[ $2 != uv ]] || fetch_uv || true # from the usual index
  PIP_INDEX_URL=$1 PIP_EXTRA_INDEX_URL=' ' "${@:2}"
}

# setuptools would pack what a local package's build/ holds, whichever torch it was compiled with.
rebuild_local_packages() {
  printf '[build]\nforce = 1\n' >"$scratch/setuptools.cfg"
  export DIST_EXTRA_CONFIG=${DIST_EXTRA_CONFIG:-$scratch/setuptools.cfg}
}

# The pattern of a package's lines in a constraint file.
naming() { echo "^\\s*${1//[-_.]/[-_.]}([^[:alnum:]_.-]|\$)"; }

# unpin NAME...: pip may replace these, also where the base's own constraint file pins them.
unpin() {
  local file names IFS='|'
  names="($*)" IFS=' '
  for file in ${PIP_CONSTRAINT:-} $constraints; do
    [[ $# == 0 || ! -f $file ]] || sed -Ei --follow-symlinks "/$(naming "$names")/Id; /# for $names\$/d" "$file"
  done
}

# pip install ARGUMENT...: the job's own pip, with what a vendor's base puts in its way.
pip() {
  local log=$scratch/pip.log options=() hidden=() info
  drop_dead_index
  rebuild_local_packages
  # Only the command line wins over `no-cache-dir` in the base's pip.conf.
  [[ -z ${PIP_CACHE_DIR:-} ]] || options+=("--cache-dir=$PIP_CACHE_DIR")
  [[ $1 != install ]] || when_resolving give_way python -m pip "$@" "${options[@]}"
  until pinned_pip "$@" "${options[@]}" 2>&1 | tee "$log"; do
    info=$(not_pips_own "$(sed -En "s/.*Cannot uninstall '?([[:alnum:]_.-]*[[:alnum:]]).*/\1/p" "$log" | head -n 1)") ||
      explain_conflict "$log"
    # --ignore-installed is for the whole call, and would replace torch too.
    echo "pip did not install ${info##*/} and cannot remove it, so it is installed over."
    mv "$info" "$info.hidden"
    hidden+=("$info")
  done
  for info in "${hidden[@]}"; do
    # In another folder it is the system's, and lies later on the path.
    if [[ ${info%/*} == "$(site_packages)" ]]; then rm -r "$info.hidden"; else mv "$info.hidden" "$info"; fi
  done
  [[ $1 != install ]] || when_resolving record "$@"
}

site_packages() { python_says python 'sysconfig.get_path("purelib")'; }

# metadata NAME EXPRESSION: of its distribution `d`. Fails if it is not installed.
metadata() { (cd / && python -c "import importlib.metadata as m, sys; d = m.distribution(sys.argv[1]); print($2)" "$1" 2>/dev/null); }

not_pips_own() { [[ -n $1 ]] && metadata "$1" 'sys.exit(1) if d.read_text("RECORD") else d._path'; }

explain_conflict() {
  local name file line causes='' names=''
  while read -r name; do
    for file in ${PIP_CONSTRAINT:-} $constraints; do
      line=$(grep -sEim 1 "$(naming "$name")" "$file") || continue
      [[ ", $names," == *", $name,"* ]] || names+=${names:+, }$name
      if [[ $file != "$constraints" ]]; then line="the base's PIP_CONSTRAINT pins $line (in $file)"
      else line=${line/==/ is protected at }; fi
      causes+="${causes:+; }$line"
    done
  done < <(sed -En 's/.*The user requested \(constraint\) ([[:alnum:]_.-]+).*/\1/p' "$1" | sort -u)
  [[ -z $causes ]] || fail "$causes. Ask for what fits that, or lift it with \`unpin: [$names]\`."
  # pip goes back through old releases, and may stop at one for a reason of its own. What uv lacked, the base may have.
  if [[ ${no_solution:-} && ! $no_solution =~ not\ found|no\ version ]] && grep -q 'looking at multiple versions' "$1" &&
    ! grep -q ResolutionImpossible "$1"; then
    fail "pip stopped in its search for versions that fit. uv had found none:"$'\n'"$no_solution"
  fi
  exit 1
}

# shellcheck shell=bash disable=SC2154
# uv as the installer. It comes from the package index into the build's cache, and never into the image.
uv_binary=$cache/uv-0.13-$(uname -m)/uv

fetch_uv() {
  [[ ! -x $uv_binary ]] || return 0
  [[ ! -e $scratch/no-uv ]] || return 1
  drop_dead_index
  mkdir -p "${uv_binary%/*}"
  local folder status=0
  folder=$(mktemp -d "$uv_binary.XXXXXX")
  PIP_CONSTRAINT='' python -m pip install -q --retries=1 --only-binary=uv --target="$folder" 'uv==0.13.*' 2>"$scratch/no-uv" &&
    mv "$folder/bin/uv" "$uv_binary" || status=1
  rm -rf "$folder"
  return $status
}

# uv reads none of pip's settings. Sets `uv_options`, and fails if pip has one that uv cannot be given.
take_pips_settings() {
  local -A said=()
  local listed section name value word status=0
  listed=$(python -m pip config list | sed -E 's/\\[nt]/ /g')
  for section in global install :env:; do
    while IFS='=' read -r name value; do said[$name]=${value:1:-1}; done < <(sed -n "s/^$section\.//p" <<<"$listed")
  done
  uv_options=(--python="$(command -v python)" --break-system-packages --index-strategy=unsafe-best-match --link-mode=copy)
  # uv's cache goes by a wheel's name, and the wheelhouse may have another file of that name by now.
  for word in /run/imagegen/{wheelhouse,locked/*}/[[:alnum:]]*-*.whl; do
    name=${word##*/}
    [[ ! -e $word ]] || uv_options+=("--refresh-package=${name%%-*}")
  done
  for name in "${!said[@]}"; do
    read -ra value <<<"${said[$name]}"
    for word in "${value[@]}"; do
      case $name in
      index-url) export UV_DEFAULT_INDEX=$word ;;
      extra-index-url) uv_options+=("--extra-index-url=$word") ;;
      find-links) [[ $word != *://* && ! -e $word ]] || uv_options+=("--find-links=$word") ;;
      no-index | pre) [[ ${word,,} =~ ^(0|false|no|off)$ ]] || uv_options+=("--$name") ;;
      trusted-host) uv_options+=("--allow-insecure-host=$word") ;;
      cert) export SSL_CERT_FILE=$word ;;
      proxy) export {HTTP,HTTPS}_PROXY="$word" {http,https}_proxy="$word" ;;
      timeout | default-timeout) export UV_HTTP_TIMEOUT=${word%.*} ;;
      retries) export UV_HTTP_RETRIES=$word ;;
      constraint) uv_constraints+=("--constraints=$word" "--build-constraints=$word") ;;
      break-system-packages | root-user-action | no-input | *version-check | progress-bar | *cache-dir | *color) ;;
      *) status=1 ;;
      esac
    done
  done
  return $status
}

# Like pip's, the cache shares downloads but no wheel that was built.
run_uv() {
  local own bucket status=0
  own=$(mktemp -d "$cache/uv-run.XXXXXX")
  for bucket in archive-v0 wheels-v8 simple-v28; do
    mkdir -p "${uv_binary%/*}/$bucket"
    ln -s "${uv_binary%/*}/$bucket" "$own"
  done
  # A base that uses uv may have set it up for something else. It leaves a lock file in TMPDIR.
  env -u UV_NO_CACHE -u UV_PYTHON -u UV_CONSTRAINT UV_CACHE_DIR="$own" TMPDIR="$own" UV_SYSTEM_CERTS=1 UV_PYTHON_DOWNLOADS=never \
    UV_NO_PROGRESS=1 UV_PREVIEW_FEATURES=pylock,frozen-lockfile "$uv_binary" "$@" || status=$?
  rm -rf "$own"
  return $status
}

# The names of those from an index. One from a file, a folder or a URL is wanted whatever is there.
would_install() { UV_NO_CONFIG=1 pinned_uv "$@" --dry-run 2>&1 | sed -En 's/^ \+ ([^= ]+)==[^ ]+$/\1/p'; }

# uv sees one folder of packages, and would put a second copy of one that lies elsewhere, as apt's do, before it.
would_shadow() {
  (cd / && python -c 'import importlib.metadata as m, re, sysconfig
name = lambda d: re.sub(r"[-_.]+", "-", d.metadata["Name"] or "").lower()
own = set(map(name, m.distributions(path=[sysconfig.get_path(key) for key in ("purelib", "platlib")])))
for key, d in {name(d): d for d in reversed(list(m.distributions())) if name(d) not in own}.items():
    print(key, d.version, sep="==")') >"$scratch/elsewhere.txt" || return 0
  [[ -s $scratch/elsewhere.txt ]] &&
    would_install "$@" | grep -Fxf <(cut -d= -f1 "$scratch/elsewhere.txt") >"$scratch/shadowed.txt"
}

# pip cannot override a pin, so uv then stays the installer if those packages will do as they are. Adds to `uv_options`.
can_leave_alone() {
  local beside excludes=--excludes=$scratch/shadowed.txt
  [[ -s $scratch/overrides.txt && -s $scratch/shadowed.txt ]] || return 1
  grep -f <(sed 's/.*/^&==/' "$scratch/shadowed.txt") "$scratch/elsewhere.txt" >"$scratch/as-they-are.txt"
  beside=$(would_install "$@" "--constraints=$scratch/as-they-are.txt" | grep -vFxf "$scratch/shadowed.txt") &&
    [[ $beside == "$(would_install "$@" "$excludes")" ]] && uv_options+=("$excludes")
}

# uv pip install ARGUMENT...: installs what pip would. Where uv is not at hand, cannot know that, or fails, pip does it.
uv() {
  local uv_options uv_constraints=() compile=--compile-bytecode no_solution=''
  drop_dead_index
  rebuild_local_packages
  if fetch_uv && take_pips_settings; then
    [[ $* != *--no-compile* ]] || compile=--no-config
    uv_options+=("${uv_constraints[@]}" --no-sources "$compile")
    [[ ! -s $scratch/overrides.txt ]] || uv_options+=("--overrides=$scratch/overrides.txt")
    UV_NO_CONFIG=1 when_resolving give_way run_uv "$@" "${uv_options[@]}"
    if { ! would_shadow "$@" "${uv_options[@]}" || can_leave_alone "$@" "${uv_options[@]}"; } &&
      UV_NO_CONFIG=1 pinned_uv "$@" "${uv_options[@]}" 2>&1 | tee "$scratch/pip.log"; then
      when_resolving record "${@:2}"
      return
    fi
    # shellcheck disable=SC2034  # for explain_conflict
    no_solution=$(sed -n '/No solution found/,$p' "$scratch/pip.log" 2>/dev/null | sed '1d; /^ *\(hint:\|$\)/d' | tail -n 8) || true
  fi
  echo "pip installs this, in place of uv."
  pip "${@:2}"
}

# only_uv ARGUMENT...: for what pip cannot do, such as reading a uv.lock.
only_uv() {
  local uv_options=() uv_constraints=()
  drop_dead_index
  rebuild_local_packages
  fetch_uv || fail "the project needs uv 0.13, which the package index did not give: $(tail -n 1 "$scratch/no-uv")." \
    "Put its wheel in build.wheelhouse."
  [[ $1 != pip ]] || { take_pips_settings || true; uv_options+=(--compile-bytecode); }
  if [[ $1 != pip || $* == *--no-deps* ]]; then # the project's lock decides all
    run_uv "$@" "${uv_options[@]}"
  else
    when_resolving give_way run_uv "$@" "${uv_options[@]}"
    pinned_uv "$@" "${uv_options[@]}"
    when_resolving record "${@:2}"
  fi
}

# shellcheck shell=bash disable=SC2154
# Installing a framework from its maker's index.

# from_maker VARIANT [uv] pip install ARGUMENT...
# The site's mirror takes the place of an --extra-index-url, and neither is asked for what the base or the wheelhouse
# has. VARIANT is torch's build, such as cu128, or `any`. Does nothing where the base's torch is kept.
from_maker() {
  [[ ! -e /etc/imagegen/torch-is-kept ]] || return 0
  local variant=${1#any} index='' word words=() exact='' remote=()
  for word in "${@:2}"; do
    case $word in --extra-index-url=*) index=${word#*=} ;; *) words+=("$word") ;; esac
    if [[ $word =~ ^([[:alnum:]_.-]+)==([[:alnum:]_.+]+)$ ]]; then
      exact=yes
      at_hand "${BASH_REMATCH[@]:1}" "$variant" || remote+=("${word%==*}")
    fi
    # shellcheck disable=SC2207
    [[ $word != torch==* ]] || words+=($(make_way_for_torch "${word#*==}"))
  done
  index=${IMAGEGEN_TORCH_INDEX:-$index}
  if [[ -n $index && (${#remote[@]} != 0 || -z $exact) ]]; then
    words+=("--extra-index-url=$index")
    [[ -z $variant || ${remote[0]:-} != torch ]] || lists_torch "$index" ||
      fail "the index of torch's $variant wheels cannot be reached from the build." \
        "Set build.torch_index to a mirror, or put the wheel in build.wheelhouse."
  fi
  recent_pip
  # pip compiles on one core. Some packages ship files for other Pythons, so errors do not count.
  "${words[@]}" --no-compile
  ! grep -Eq '^(Successfully installed|Installed [0-9])' "$scratch/pip.log" || python -m compileall -qq -j0 "$(site_packages)" || true
}

# in_variant VARIANT [uv] pip install ARGUMENT...: as from_maker. Of several variants in one place, pip would take the last.
in_variant() {
  local index=${IMAGEGEN_TORCH_INDEX:-} word words=() name build
  for word in "${@:2}"; do
    [[ $word != --extra-index-url=* ]] || index=${index:-${word#*=}}
    name=${word%%==*} build=${word#*==}+$1
    if [[ $word == torch*==*[0-9] && $word != *+* ]]; then
      if [[ $(metadata "$name" d.version) == "$build" ]] || compgen -G "/run/imagegen/wheelhouse/$name-$build-*.whl" >/dev/null ||
        grep -Fxq "$build" <<<"$(versions_in "$index" "$name")"; then word+=+$1; fi
    fi
    words+=("$word")
  done
  from_maker "$1" "${words[@]}"
}

# from_nightly VARIANT [uv] pip install ARGUMENT...: each NAME>=0.dev0 becomes the index's newest pre-release.
# The last one is exact. A companion needs the torch of one day, which may not be the newest.
from_nightly() {
  local index=${IMAGEGEN_TORCH_INDEX:-} word words=() name newest last=0
  recent_pip
  for word in "${@:2}"; do
    [[ $word != --extra-index-url=* ]] || index=${index:-${word#*=}}
    if [[ $word == *'>=0.dev0' ]]; then
      name=${word%>=*} last=${#words[@]}
      newest=$(grep -Em 1 "^[0-9.]+(a|b|rc|dev)[^+]*\+${1//./\\.}\$" <<<"$(versions_in "$index" "$name")") ||
        fail "the index has no nightly $name for $1 and Python $(python_version python), or cannot be reached from the build." \
          "Choose another torch_variant, or set build.torch_index to a mirror of the nightly index."
      word="$name<=${newest%+*}"
    fi
    words+=("$word")
  done
  words[last]=$name==$newest
  from_maker "$1" "${words[@]}"
}

# displacing COMMAND...: removes the base's torch with what was built for it, for the one that the command installs.
# The base's pins were made for its own torch: they do not bind this install, and go for each package that it moves.
displacing() {
  local names name before
  [[ -s /etc/imagegen/displaced.txt ]] || { "$@"; return; }
  mapfile -t names </etc/imagegen/displaced.txt
  python -m pip uninstall --yes "${names[@]}" || true
  for name in "${names[@]}"; do
    ! release_of "$name" >/dev/null ||
      fail "pip cannot remove all of ${names[*]}, which go with the base's torch. Remove what it names above in \`system_steps\`."
  done
  before=$(python -m pip list --format=freeze)
  PIP_CONSTRAINT='' "$@"
  mapfile -t -O ${#names[@]} names < <(python -m pip list --format=freeze | grep -Fxv "$before" | sed 's/==.*//')
  unpin "${names[@]}"
}

# An older pip can neither read today's wheel tags nor report what it would install.
recent_pip() {
  if [[ $(site_packages) == /opt/imagegen/* && $(python_says python '__import__("pip").__version__.split(".")[0]') -lt 23 ]]; then
    python -m pip install --upgrade pip || true
  fi
}

# versions_in INDEX NAME: those for this Python and machine, newest first.
versions_in() {
  PIP_FIND_LINKS=' ' only_from "$1" python -m pip index versions --pre --retries=1 "$2" |
    sed -n '/^Available versions: /{s///; s/, /\n/g; p}'
}

release_of() { metadata "$1" 'd.version.split("+")[0]'; }

# at_hand NAME VERSION VARIANT
at_hand() {
  local build=$2 tag
  [[ $(release_of "$1") != "${2%+*}" ]] || return 0
  [[ $2 == *+* ]] || build+=${3:++$3}
  tag=cp$(python_says python 'sysconfig.get_config_var("py_version_nodot")')
  compgen -G "/run/imagegen/wheelhouse/${1//-/_}-$build-$tag-*$(uname -m).whl" >/dev/null
}

# The base's torchvision and torchaudio were built for its torch, and have to move with it. Prints their names.
make_way_for_torch() {
  local installed name
  # shellcheck disable=SC2053  # the version may end in a star
  installed=$(release_of torch) && [[ $installed != ${1%+*} ]] || return 0
  unpin torch torchvision torchaudio
  for name in torchvision torchaudio; do ! release_of $name >/dev/null || echo $name; done
}

lists_torch() {
  local said
  # An empty value would not win over the base's pip.conf.
  said=$(PIP_INDEX_URL=$1 PIP_EXTRA_INDEX_URL=' ' PIP_FIND_LINKS=' ' python -m pip index versions --pre --retries=1 torch 2>&1) ||
    [[ $said == *'unknown command'* ]]
}

"$@"
