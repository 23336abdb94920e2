#!/bin/sh
# The shell of Claude and OpenCode. Written by ade-sdk at each start of the runtime.

# All that a command starts inherits this mark, by which an interrupt finds it.
ade_sdk_uptime=
if [ -r /proc/uptime ]; then read -r ade_sdk_uptime ade_sdk_text </proc/uptime; fi
for ade_sdk_text do :; done
# Only a server without a session needs the text, and a variable can be only so long.
if [ -n "$ADE_CHAT_SESSION_ID" ] || [ "${#ade_sdk_text}" -gt 16000 ]; then ade_sdk_text=; fi
export ADESDK_COMMAND="$$
$ade_sdk_uptime
$PWD
$ade_sdk_text"
exec "$ADESDK_LAUNCHERS/run" "CLAUDECODE CLAUDE_CODE_EXECPATH GIT_EDITOR" "$ADESDK_SHELL" "$@"
