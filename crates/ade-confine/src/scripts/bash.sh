#!/bin/sh
# The shell of Claude and OpenCode. Written by ade-sdk at each start of the runtime.
exec "$ADESDK_LAUNCHERS/run" "CLAUDECODE CLAUDE_CODE_EXECPATH GIT_EDITOR" "$ADESDK_SHELL" "$@"
