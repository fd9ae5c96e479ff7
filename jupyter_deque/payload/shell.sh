# The best shell that an image has.
# shellcheck shell=sh
command -v bash >/dev/null && exec bash "$@"
exec sh "$@"
