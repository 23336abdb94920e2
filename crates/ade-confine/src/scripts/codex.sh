#!/bin/sh
# Stands in for Codex. Written by ade-sdk at each start of the runtime.
if [ -n "$ADE_CHAT_SESSION_ID" ]; then
    runs_alone=
    if [ "$1" = app-server ]; then runs_alone=1; fi
    . "$ADESDK_LAUNCHERS/plan"
    while IFS= read -r setting; do
        set -- -c "$setting" "$@"
    done <"$plan/codex" || exit
    # Codex gives a stdio server a few fixed variables. This one carries the rest to `run`.
    if [ -e "$plan/has-servers" ]; then
        passed=$("$ADESDK_LAUNCHERS/run" "" /bin/sh -c 'export -p') &&
            export LOGNAME="ade-sdk:ade_sdk_session=$ADE_CHAT_SESSION_ID; $passed"
    fi
    if [ -n "$for_codex" ]; then
        . "$ADESDK_LAUNCHERS/relay"
        (relay '{"id":*"method":"thread/' "$for_codex" <&3 >"$pipe" 2>/dev/null &) 3<&0
        exec <"$pipe"
        command -p rm "$pipe"
    fi
elif [ "$1" = exec ]; then
    if [ -z "$ADESDK_SIDE_REQUESTS" ]; then
        # At "not supported when", the runtime does not try again with another model.
        echo "ade-sdk: side requests are not supported when the host has not turned them on" >&2
        exit 1
    fi
    # A side request quotes the conversation, so it gets no shell and not the thread's folder.
    before=
    for argument do
        shift
        if [ "$before" = --cd ]; then argument=$ADESDK_LAUNCHERS; fi
        set -- "$@" "$argument"
        before=$argument
    done
    shift
    set -- exec -c features.shell_tool=false -c features.unified_exec=false \
        -c features.view_image=false "$@"
    while IFS= read -r setting; do
        shift
        set -- exec -c "$setting" "$@"
    done <"$ADESDK_LAUNCHERS/sessions/default/codex" || exit
fi
exec "$ADESDK_CODEX" "$@"
