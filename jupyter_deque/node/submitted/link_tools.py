"""An `rm` and a `cp` for a job in a mirror. The plain ones would act on a link, where the job means its file."""

import os

from jupyter_deque.content.scan import INCOMING

_SCRIPT = r"""#!/bin/sh
tools=${0%/*} program=${0##*/} plain='' CDPATH=''
top=${tools%/*}
for word; do
    shift
    name=${word%/}
    if [ -L "$name" ] && home=$(readlink -- "$name") &&
        [ "$(cd -P -- "$(dirname -- "$name")" && pwd)/${name##*/}" = "$top$home" ]; then
        word=$home${word#"$name"}
    fi
    set -- "$@" "$word"
done
set -f
IFS=:
for folder in $PATH /bin; do
    case $folder in */"${tools##*/}") ;; *) [ -x "$folder/$program" ] && plain=$folder/$program && break ;; esac
done
[ "$program" = rm ] || exec "$plain" "$@"
"$plain" "$@"
code=$?
for word; do
    if [ -L "$top${word%/}" ] && [ ! -e "$word" ]; then "$plain" -f "$top${word%/}"; fi
done
exit "$code"
"""


def add_link_tools(top: str) -> str:
    """Returns their folder, for the front of PATH. By its name, it never comes home."""
    os.makedirs(folder := f"{top}/{INCOMING}-tools", exist_ok=True)
    for program in ("rm", "cp"):
        with open(f"{folder}/{program}", "w") as file:
            file.write(_SCRIPT)
        os.chmod(f"{folder}/{program}", 0o755)
    return folder
