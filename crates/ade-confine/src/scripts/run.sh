#!/bin/sh
# run NAMES PROGRAM [ARGUMENT...]
# Runs a program with no variables but NAMES and those of $ADESDK_KEPT. Without that variable, the
# provider has held the others back itself. Written by ade-sdk at each start of the runtime.
ade_sdk_kept="$1 $ADESDK_KEPT"
shift
ade_sdk_server=$ADESDK_SERVER ade_sdk_session=$ADE_CHAT_SESSION_ID
unset ADESDK_SERVER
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
if [ -n "$ade_sdk_server" ]; then
    # The end of an MCP server's standard error is kept, for the client to say why it has failed.
    ade_sdk_file=${0%/*}/sessions/$ade_sdk_session/printed-$ade_sdk_server
    if [ -z "$ade_sdk_session" ]; then
        ade_sdk_file=${0%/*}/sessions/default/printed-$ade_sdk_server-$$
    fi
    ade_sdk_pipe=${ade_sdk_file%/*}/pipe-$$
    command -p rm -f "$ade_sdk_file" "$ade_sdk_pipe"
    if command -p mkfifo -m 600 "$ade_sdk_pipe" 2>/dev/null; then
        (
            # A provider signals the whole group of a server that has failed.
            trap '' HUP INT TERM
            umask 077
            # Even if this fails the pipe needs its reader, or the server would never start.
            command exec >"$ade_sdk_file"
            printf '%s\0' "$(pwd -P)"
            { command -p tail -c 8192 && printf '\0'; } <"$ade_sdk_pipe" &
        ) </dev/null >/dev/null 2>&1
        exec 2>"$ade_sdk_pipe"
        command -p rm -f "$ade_sdk_pipe"
    fi
    if ! command -v -- "$1" >/dev/null; then
        printf '%s: command not found\n' "$1" >&2
        exit 127
    fi
fi
exec "$@"
