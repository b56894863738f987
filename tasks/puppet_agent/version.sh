#!/bin/sh
# Prints the agent's version, and the program that gave it. Both are null if there is no agent.
PATH=$PATH:/opt/puppetlabs/bin
if program=$(command -v puppet); then
  version=$("$program" --version) || exit
  printf '{"version":"%s","source":"%s"}\n' "$version" "$program"
else
  echo '{"version":null,"source":null}'
fi
