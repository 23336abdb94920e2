#!/bin/sh
# run NAMES PROGRAM [ARGUMENT...]
# Runs a program with no variables but NAMES and those of $ADESDK_KEPT. Without that variable, the
# provider has held the others back itself. Written by ade-sdk at each start of the runtime.
ade_sdk_kept="$1 $ADESDK_KEPT"
shift
case $LOGNAME in ade-sdk:*)
    # From Codex's launcher, as this shell's own `export -p` has quoted them. The server's own win.
    ade_sdk_passed=${LOGNAME#ade-sdk:}
    unset LOGNAME
    eval "$ade_sdk_passed; $(export -p)"
esac
if [ -n "$ADESDK_KEPT" ]; then
    set -f
    for ade_sdk_name in $(command -p env | command -p sed -n 's/^\([A-Za-z_][A-Za-z0-9_]*\)=.*/\1/p'); do
        for ade_sdk_pattern in $ade_sdk_kept; do
            case $ade_sdk_name in $ade_sdk_pattern) continue 2 ;; esac
        done
        # A line of a value can look like a name, even one of this script's.
        case $ade_sdk_name in ade_sdk_*) ;; *) command unset "$ade_sdk_name" 2>/dev/null ;; esac
    done
fi
exec "$@"
