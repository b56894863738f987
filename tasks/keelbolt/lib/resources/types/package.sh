# shellcheck shell=sh source-path=SCRIPTDIR/../.. disable=SC2034,SC2154
# The type `package`.

# Succeeds if the survey has seen the package as it is wanted.
is_surveyed_as_wanted() {
  [ "$is_surveyed" = true ] && [ "${r_provider:-apt}" = apt ] || return 1
  case $r_ensure:$surveyed_packages in
    present:*" installed:$r_name="* | *" installed:$r_name=$r_ensure "*) return 0 ;;
    *) return 1 ;;
  esac
}

# Sets $action, and returns false if the package is as it is wanted.
choose_action() {
  action=install
  asks_latest=false
  case $r_ensure in
    present) ;;
    latest) action=upgrade asks_latest=true ;;
    absent) action=uninstall ;;
    purged) action=uninstall removal=purge ;;
    *) wanted=$r_ensure ;;
  esac
  "look_$family"
  if [ "$action" = upgrade ] && [ -z "$version" ]; then action=install; fi
  needs_change
}

# Updates apt's lists and looks again, unless this run has just done that. A no-op run leaves them.
look_in_fresh_lists() {
  if noop || [ "$family" != apt ] || [ "$action" = uninstall ] || [ -e "$work/update" ]; then
    return 1
  fi
  refresh_lists
  look_apt
}

converge_package() {
  if is_surveyed_as_wanted; then return 0; fi
  . "$library/fetch.sh"
  . "$library/package.sh"
  set +e -f
  name=$r_name wanted='' provider=${r_provider:-} options=''
  choose_package_manager
  choose_action || return 0
  old=$version
  if [ "$action" != uninstall ]; then options=${r_install_options:-}; fi

  if [ "$family" = apt ]; then
    asks_latest=true
    look_apt
  fi
  if is_unknown; then look_in_fresh_lists; fi
  if is_unknown; then
    noop || fail package-error "no repository offers a package named $name$newline$(update_errors)"
    begin install "package $name" 'apt does not know it yet; a real run first updates the lists'
    return 0
  fi

  other_packages >"$work/others"
  if [ "$action" = uninstall ]; then new_version=''; else new_version=${wanted:-$latest}; fi
  begin "$action" "package $name" "${old:+-$old$newline}${new_version:++$new_version}"
  if ! try_change; then
    # Old lists name files that the mirror no longer has.
    if look_in_fresh_lists; then
      other_packages >"$work/others"
      try_change || fail_with_last_words "cannot $action $name"
    elif ! noop || [ "$is_behind" != true ]; then
      fail_with_last_words "cannot $action $name"
    fi
  fi
  while read -r other_action other_name; do
    change "$other_action" "package $other_name"
  done <"$work/others"
  verify_change
}
