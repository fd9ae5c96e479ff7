# usage: job.sh NAME MANNER BEATS FAILURES
# Notes in the journal beside it when it holds which GPUs. Appends are atomic, so the journal's order is the true one.
name=$1 manner=$2 beats=$3 failures=$4 here=${0%/*}
task="$name $DEQUE_ATTEMPT $DEQUE_RANK"

note() {
    read -r now _ </proc/uptime
    echo "$task $now $*" >>"$here/journal"
}

# Every process of the task inherits these locks, so they show even one that writes nothing. The image has no flock.
hold() {
    eval "exec $1>>\"\$here/locks/$2\""
    ! command -v flock >/dev/null || flock -n "$1" || note clash "$2"
}

describe() {
    echo "$(stat -c %a "$1")-$(sha256sum <"$1" | cut -c 1-16)"
}

beat() {
    i=0
    while [ $i -lt "$1" ]; do
        sleep 0.1
        i=$((i + 1))
        echo "$task $i"
        note beat $i
    done
}

[ "$manner" != stubborn ] || trap '' TERM PIPE
: >"$DEQUE_OUTPUT/$DEQUE_ATTEMPT-$DEQUE_RANK"
echo "$task 0"
note begin "$DEQUE_JOB_ID" "$(id -u)" "$DEQUE_NODE" "$CUDA_VISIBLE_DEVICES"
hold 3 "$name-$DEQUE_RANK"
descriptor=4 IFS=,
for gpu in $CUDA_VISIBLE_DEVICES; do
    unset IFS # the list is split by now, and a note's words are joined by it
    hold $descriptor "$DEQUE_NODE-$gpu"
    descriptor=$((descriptor + 1))
done
unset IFS

case $manner in
    littering) # leaves a process that ignores SIGTERM, in a session of its own
        setsid sh -c 'trap "" TERM PIPE; exec sleep 600' &
        ;;
    flooding)
        yes "$(printf '%0999d' 0)" | head -c "${FLOOD_BYTES}"
        echo
        ;;
    saving) # large enough for a fault to meet it on its way, though it takes little of a disk
        for file in "$DEQUE_OUTPUT"/saved-* saved-*; do
            [ ! -f "$file" ] || note found "${file##*/}" "$(describe "$file")"
        done
        for file in "$DEQUE_OUTPUT/saved-output-$DEQUE_ATTEMPT" "saved-beside-$DEQUE_ATTEMPT"; do
            head -c 50000 /dev/urandom >"$file" && truncate -s 16M "$file" && head -c 50000 /dev/urandom >>"$file" &&
                chmod 640 "$file" && note wrote "${file##*/}" "$(describe "$file")"
        done
        ;;
    forking)
        python3 "$here/storm.py"
        ;;
esac
beat "$beats"
code=0
[ "$DEQUE_ATTEMPT" -gt "$failures" ] || code=$((DEQUE_ATTEMPT + 10))
note end $code
exit $code
