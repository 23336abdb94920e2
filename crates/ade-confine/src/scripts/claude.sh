#!/bin/sh
# Stands in for Claude Code. Written by ade-sdk at each start of the runtime.
asks_model= converses= runs_alone=
for argument do
    case $argument in
        --permission-mode | --permission-mode=*) asks_model=1 ;;
        --input-format | --input-format=*) converses=1 ;;
    esac
done

if [ -n "$ADE_CHAT_SESSION_ID" ] && [ -n "$converses" ]; then
    . "$ADESDK_LAUNCHERS/plan"
    { IFS= read -r sources && IFS= read -r scratch && IFS= read -r ours; } <"$plan/claude" || exit
    # By default, the sessions of one folder share the output of their background commands.
    if [ -n "$scratch" ]; then export CLAUDE_CODE_TMPDIR="$scratch"; fi
    # Instructions in files, and skills, reach the model by the same way as the file of an @PATH.
    if [ "$sources" = none ]; then export CLAUDE_CODE_DISABLE_ATTACHMENTS=1; fi
    # Only the last --settings counts, so it has the runtime's members and then ours.
    before= theirs='{'
    for argument do
        case $before$argument in --settings'{"'*'}') theirs=${argument%?}, ;; esac
        before=$argument
    done
    set -- "$@" --settings "$theirs${ours#?}" ${tools:+"$tools"}
    if [ -n "$for_claude" ]; then
        # The client judges a command's paths from the thread's folder.
        export CLAUDE_BASH_MAINTAIN_PROJECT_WORKING_DIR=1
        . "$ADESDK_LAUNCHERS/relay"
        (relay '{"type":"control_request"' "$for_claude" <"$pipe" 2>/dev/null &)
        exec >"$pipe"
        command -p rm "$pipe"
    fi
elif [ -n "$asks_model" ] && [ -z "$converses" ]; then
    if [ -z "$ADESDK_SIDE_REQUESTS" ]; then
        # At "not supported when", the runtime does not try again with another model.
        echo "ade-sdk: side requests are not supported when the host has not turned them on" >&2
        exit 1
    fi
    # A side request quotes the conversation, so it gets no tools and no settings.
    set -- --tools= --setting-sources= --strict-mcp-config "$@"
fi
exec "$ADESDK_CLAUDE" "$@"
