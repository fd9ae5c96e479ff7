# usage: init.sh UMASK COMMAND... A container's first process.
# An engine's own init leaves as soon as the command's shell dies of SIGTERM, which kills that shell's children
# in mid-checkpoint. This one signals every process, and stays until the last has left.
# shellcheck shell=sh
umask "$1"
shift
PATH=${DEQUE_CODE_TOOLS:+$DEQUE_CODE_TOOLS:}$PATH
stopping='' interrupted='' first=''
stop() {
    stopping=1 interrupted=1
    if [ -n "$DEQUE_PASSES_STOP_ON" ]; then kill -s TERM "$first"; else kill -s TERM -- -1; fi 2>/dev/null
}
trap stop TERM
# The warning goes only to processes that handle it, since it would kill the others.
warn() {
    for process in /proc/[0-9]*; do
        while read -r name mask; do
            if [ "$name" = SigCgt: ] && [ "$process" != /proc/1 ] &&
                [ $((0x${mask#????????} >> (DEQUE_WARNING_SIGNAL - 1) & 1)) = 1 ]; then
                kill "-$DEQUE_WARNING_SIGNAL" "${process#/proc/}"
            fi
        done <"$process/status"
    done 2>/dev/null
}
trap 'interrupted=1; warn' USR1
"$@" &
first=$!
[ -z "$stopping" ] || kill -s TERM "$first"
while :; do
    interrupted=''
    wait "$first" 2>/dev/null
    code=$?
    [ -n "$interrupted" ] && [ "$code" -gt 128 ] || break
done
[ -z "$stopping" ] || [ -z "$DEQUE_PASSES_STOP_ON" ] || kill -s TERM -- -1 2>/dev/null
while [ -n "$stopping" ] && kill -0 -1 2>/dev/null; do sleep 0.1; done
exit "$code"
