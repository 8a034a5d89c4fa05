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
