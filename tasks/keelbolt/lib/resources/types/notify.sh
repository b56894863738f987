# shellcheck shell=sh disable=SC2154
# The type `notify`. As in Puppet, it counts as a change in every run.

converge_notify() {
  begin say "$r_message" || true
}
