# Sets $plan to the folder of this session's plan, reads its rules, and enters the thread's folder.
case $ADE_CHAT_SESSION_ID in *[!A-Za-z0-9-]*) exit 1 ;; esac
plan=$ADESDK_LAUNCHERS/sessions/$ADE_CHAT_SESSION_ID

# The runtime starts Claude before it has told the client the new session's id.
tries=0
while [ ! -e "$plan/folder" ] && [ -n "$(command -p ls -A "$ADESDK_LAUNCHERS/creating" 2>/dev/null)" ]; do
    tries=$((tries + 1))
    if [ "$tries" -gt 600 ]; then
        echo "ade-sdk: this session has no plan yet" >&2
        exit 1
    fi
    command -p sleep 0.05
done

if [ -e "$plan/folder" ]; then
    IFS= read -r folder <"$plan/folder"
    cd -P "$folder" || exit
else
    plan=$ADESDK_LAUNCHERS/sessions/default
fi

# By the stamp, the client tells a provider that runs under other rules than the thread's.
{
    IFS= read -r ADESDK_RULES && IFS= read -r for_codex && IFS= read -r tools &&
        for_claude=$(command -p cat)
} <"$plan/rules" || exit
export ADESDK_RULES

if [ -n "$runs_alone" ]; then . "$ADESDK_LAUNCHERS/succeed"; fi

# The provider keeps this process id.
echo "$$" >"$plan/ran"
# Without this file, the client stops the provider's turn.
true >"$ADESDK_STARTED/${0##*/}-$ADE_CHAT_SESSION_ID" || exit
