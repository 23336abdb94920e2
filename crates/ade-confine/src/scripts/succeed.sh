# Waits until this session's last Codex has ended, and kills one that will not.
#
# The runtime starts the next as soon as it has told the last to end. A Codex cannot resume a thread
# that another still has open, and after one such failure the runtime gives the thread up for good.

# Whether the group has a process of this session and this home. Its number alone proves nothing.
is_ours() {
    kill -s 0 -- "-$1" 2>/dev/null || return
    if [ ! -e /proc/self/environ ]; then
        command -p ps -Eww -g "$1" -o command= | command -p sed 's/$/ /' |
            command -p grep -F " ADE_CHAT_SESSION_ID=$ADE_CHAT_SESSION_ID " |
            command -p grep -qF " ADESDK_LAUNCHERS=$ADESDK_LAUNCHERS "
        return
    fi
    for process in /proc/[0-9]*; do
        { IFS= read -r fields <"$process/stat"; } 2>/dev/null || continue
        # After its name come its state, its parent and its group.
        fields=${fields##*) }
        fields=${fields#* * }
        [ "${fields%% *}" = "$1" ] || continue
        marks=$({ command -p tr '\0' '\n' <"$process/environ"; } 2>/dev/null |
            command -p grep -cxF -e "ADE_CHAT_SESSION_ID=$ADE_CHAT_SESSION_ID" \
                -e "ADESDK_LAUNCHERS=$ADESDK_LAUNCHERS")
        [ "$marks" = 2 ] && return
    done
    return 1
}

# Each Codex leads a process group.
{ IFS= read -r last <"$plan/ran"; } 2>/dev/null || last=
case $last in '' | *[!0-9]* | 0* | 1 | "$$") ;; *)
    tries=0
    while is_ours "$last" && [ "$tries" -lt 200 ]; do
        tries=$((tries + 1))
        # The runtime's own kill, after 1.5 s, would have come by now.
        if [ "$tries" -gt 40 ]; then kill -s KILL -- "-$last" 2>/dev/null; fi
        command -p sleep 0.05
    done
esac
