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
