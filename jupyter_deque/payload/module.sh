# usage: module.sh PROVIDED module|ml WORD... `module`, for a node that has none.
# PROVIDED names the modules that the job's environment stands for. That is active from the job's start.
# shellcheck shell=sh
provided=$1 program=$2 verb='' names='' code=0
shift 2
set -f
for word; do
    case $word in
    -*) ;;
    *) if [ -z "$verb" ]; then verb=$word; else names="$names $word"; fi ;;
    esac
done

is_provided() {
    case " $provided " in *" $1 "* | *" $1/"*) return 0 ;; esac
    return 1
}

load() {
    for name; do
        is_provided "$name" && continue
        echo "module: error: $name is not loaded. This shell has no site's module command, and the job no such" \
            "environment. Define it with \`deque environment set NAME FILE\`, and name it in the script itself." >&2
        code=1
    done
}

# shellcheck disable=SC2086
case $verb in
load | add | try-load | try-add) load $names ;;
swap | sw | switch) load "${names##* }" ;;
purge | reset | refresh | reload | use | unuse) ;;
unload | rm | del)
    for name in $names; do
        ! is_provided "$name" || echo "module: warning: $name stays loaded, since the job runs in it." >&2
    done
    ;;
'' | list | av | avail) echo "Currently Loaded Modulefiles: ${provided:-none}" >&2 ;;
is-loaded | is-avail) for name in $names; do is_provided "$name" || code=1; done ;;
*)
    if [ "$program" = ml ]; then
        load "$verb" $names
    else
        echo "module: error: $verb is not supported without a site's module command. Use load, list or purge." >&2
        code=1
    fi
    ;;
esac
exit $code
