# shellcheck shell=sh disable=SC2154
# Asks a package manager which files an install would need. Needs converge.sh and fetch.sh.

# use_own_apt FOLDER LINE... has apt keep its lists in the folder, and obey these lines of configuration.
use_own_apt() {
  _folder=$1
  shift
  mkdir -p "$_folder/lists/partial" "$_folder/cache/archives/partial"
  # apt reads its main file last, so that one wins over the host's apt.conf.d.
  echo "Dir::Etc::Main \"$_folder/apt-main.conf\";" >"$_folder/apt.conf"
  {
    if [ -e /etc/apt/apt.conf ]; then echo '#include "/etc/apt/apt.conf";'; fi
    printf '#clear APT::Update::%s;\n' Pre-Invoke Post-Invoke Post-Invoke-Success
    printf '%s;\n' "Dir::State::Lists \"$_folder/lists\"" "Dir::Cache \"$_folder/cache\"" \
      'APT::Sandbox::User "root"' 'Acquire::Languages "none"' "$@"
  } >"$_folder/apt-main.conf"
  export APT_CONFIG="$_folder/apt.conf"
}

# plan_with_apt SPEC... writes a line 'URI' FILE SIZE SHA256:DIGEST to $work/planned for each package.
plan_with_apt() {
  find_exact_specs "$@"
  # shellcheck disable=SC2086 # A spec holds no space or wildcard.
  must "find all that is needed for $*" apt_install --print-uris -o Acquire::ForceHash=SHA256 $exact_specs
  grep "^'" "$work/log" >"$work/planned" || true
}

# plan_with_dnf ARGUMENT... writes a line NAME VERSION to $work/planned for each package. The arguments
# are dnf's own, for an install.
plan_with_dnf() {
  # dnf fails when its question is answered with no, too.
  if ! dnf_unexcluded --assumeno --setopt=install_weak_deps=False "$@" >"$work/log" 2>&1; then
    grep -q '^Transaction Summary' "$work/log" || fail no-such-version "dnf cannot find all that is needed:
$(log_end 12)"
  fi
  # A row of dnf's table may be wrapped, and has the architecture between the name and the version.
  awk '/^ [^ ]/ { name = $1 }
    /^ / && $1 != "replacing" {
      for (n = 1; n <= NF; n++) {
        if (follows_architecture) print name, $n
        follows_architecture = ($n ~ /^(noarch|x86_64|aarch64)$/)
      }
    }' "$work/log" >"$work/planned"
}
