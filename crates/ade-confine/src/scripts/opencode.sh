#!/bin/sh
# Stands in for OpenCode. Written by ade-sdk at each start of the runtime.
#
# A server has no session, but threads share one only if they have the same MCP servers. So a thread
# that wants more than the default has a server whose name says so.
if [ "$1" = serve ]; then
    # A server with a configuration of its own has lost our variables.
    if [ -z "$OPENCODE_DB" ]; then
        export OPENCODE_DB=:memory:
        OPENCODE_CONFIG_CONTENT=${ADESDK_OPENCODE_RULES%?},${OPENCODE_CONFIG_CONTENT#?}
    fi
    case $OPENCODE_CONFIG_CONTENT in *'"ade-sdk-project":{'*)
        unset OPENCODE_DISABLE_PROJECT_CONFIG ;;
    esac
    case $OPENCODE_CONFIG_CONTENT in *'"ade-sdk-user-servers":{'*)
        export ADESDK_SPARED=spared- ;;
    esac
    # Its HTTP client would give up on an MCP server that says nothing for five minutes.
    export BUN_CONFIG_HTTP_IDLE_TIMEOUT=0
    # Its log is shared by all threads, and at other levels it quotes their commands.
    set -- "$@" --log-level ERROR
fi
exec "$ADESDK_OPENCODE" "$@"
