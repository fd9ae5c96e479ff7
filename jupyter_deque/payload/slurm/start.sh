# usage: start.sh NEED JOB_FILE COMMAND... Starts a batch script in an image, which may lack Python.
# NEED is what the script can't do without it, or nothing.
# shellcheck shell=sh
need=$1
shift
if python3 -E -S -c 'import sys; sys.exit(sys.version_info < (3, 10))' 2>/dev/null; then
    exec python3 -E -S "${0%/*}/../start.py" slurm.batch "$@"
fi
if [ -n "$need" ]; then
    sentence="This job's image needs python3, 3.10 or later, for $need."
    echo "[deque] $sentence"
    printf '{"failure": "%s"}\n' "$sentence" >>"$DEQUE_REPORTS"
    exit 1
fi
shift
mkdir -p -m 700 "$DEQUE_SOCKETS/tmp"
exec "$@"
