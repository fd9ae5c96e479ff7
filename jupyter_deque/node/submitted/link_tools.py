"""A `cp` and an `mv` for a job in a mirror. The plain ones would take a link, where the job means its file.

There is no such `rm`: after some other program had copied a link, it would remove the only file.
"""

import os

from jupyter_deque.content.scan import INCOMING
from jupyter_deque.model.source_files import MIRROR_VARIABLES, TAR_FOLLOWS_LINKS

_SCRIPT = r"""#!/bin/sh
tools=${0%/*} program=${0##*/} plain='' follow='' is_name='' CDPATH=''
top=${tools%/*}
set -f
IFS=:
for folder in $PATH /bin; do
    case $folder in */"${tools##*/}") ;; *) [ -x "$folder/$program" ] && plain=$folder/$program && break ;; esac
done
folder_of() (
    cd -P -- "$1" 2>/dev/null || cd -P -- "$(dirname -- "$1")" 2>/dev/null && pwd
)
is_in_mirror() { case $(folder_of "$1")/ in "$top"/*) ;; *) return 1 ;; esac; }
leads_home() {
    [ -L "$1" ] && home=$(readlink -- "$1") && [ "$(folder_of "$(dirname -- "$1")")/${1##*/}" = "$top$home" ]
}
links_in() {
    find "$(folder_of "$1")" -type l | while IFS= read -r link; do leads_home "$link" && printf '%s\n' "$link"; done
}
for last; do :; done
case $1 in -t | --target-directory) last=$2 ;; esac
[ "$program" = mv ] && is_in_mirror "$last" && exec "$plain" "$@" # which is repeated at the job's end
for word; do
    shift
    [ "$word" = -- ] && is_name=1 && continue # or the option at the end would be a name too
    [ -n "$is_name" ] && case $word in -*) word=./$word ;; esac
    name=${word%/}
    if leads_home "$name"; then
        word=$home${word#"$name"}
    elif [ "$word" != "$last" ] && [ -d "$name" ] && [ ! -L "$name" ] && is_in_mirror "$name"; then
        links=$(links_in "$name")
        [ -n "$links" ] && [ "$program" = cp ] && [ "$(uname)" = Linux ] && follow=-L # BSD's -r does so anyway
        [ -n "$links" ] && [ "$program" = mv ] && printf '%s\n' "$links" | while IFS= read -r link; do
            rm -- "$link" && "$plain" -- "${link#"$top"}" "$link"
        done
    fi
    set -- "$@" "$word"
done
[ "$program" = cp ] && exec "$plain" "$@" $follow # last, so that it overrides -a
"$plain" "$@"
code=$?
for word; do
    if [ -L "$top${word%/}" ] && [ ! -e "$word" ]; then rm -- "$top${word%/}"; fi
done
exit "$code"
"""


def link_tools(top: str) -> dict[str, str]:
    """Makes them, and returns the job's variables. DEQUE_CODE_TOOLS is for the front of PATH."""
    os.makedirs(folder := f"{top}/{INCOMING}-tools", exist_ok=True)  # by its name, it never comes home
    for program in ("cp", "mv"):
        with open(f"{folder}/{program}", "w") as file:
            file.write(_SCRIPT)
        os.chmod(f"{folder}/{program}", 0o755)
    tar_options = os.environ.get("TAR_OPTIONS", "") + TAR_FOLLOWS_LINKS
    return dict(zip(MIRROR_VARIABLES, (top, folder, tar_options), strict=True))
