#!/bin/bash
# setup.sh FOLDER LINES COMMAND...
# Runs the lines of cluster.setup in the user's working directory, and then the command in the
# environment that they leave. A process of its own, so that they cannot upset the batch script.

sweep_lines=$2 sweep_command=("${@:3}")
cd "$1" || echo "cluster.setup runs in $PWD instead." >&2
set --

# What fails inside a file that a line sources is that file's business.
sweep_failed() {
  [ "${#BASH_SOURCE[@]}" -le 2 ] || return 0
  echo "cluster.setup: \`$1\` exited with status $2." >&2
  exit 1
}
trap 'sweep_failed "$BASH_COMMAND" $?' ERR
eval "$sweep_lines"$'\n:'
exec "${sweep_command[@]}"
