#!/bin/sh
# shellcheck disable=SC2154
printf '%s' "$PT_text"
