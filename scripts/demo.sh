#!/bin/sh
# usage: demo.sh COMMAND... Tunes a scratch copy of this machine's settings. Needs no root.
set -eu
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
copy=$scratch/host
program=$*

# usage: step EXIT_CODE ARGUMENT...
step() {
    expected=$1
    shift
    printf '\n$ tuneprof %s\n' "$*"
    code=0
    $program "$@" || code=$?
    [ "$code" = "$expected" ] || { echo "expected exit $expected, not $code" >&2; exit 1; }
}

step 0 snapshot "$copy"
# So that the demo has a change to show on a machine that is already tuned this way.
echo 60 > "$copy/proc/sys/vm/swappiness"
step 0 --root "$copy" plan postgresql
step 0 --root "$copy" apply postgresql
printf '\n$ echo 33 > %s\n' "$copy/proc/sys/vm/swappiness"
echo 33 > "$copy/proc/sys/vm/swappiness"
step 1 --root "$copy" verify
step 0 --root "$copy" apply
step 0 --root "$copy" rollback vm.swappiness
step 0 --root "$copy" verify
step 0 --root "$copy" off
printf '\nOnly the copy was changed, and it is now deleted.\n'
