# The body of a ptxas that tries warpas first. `stand_in.py` puts these variables before it:
# ours, theirs, release, framework, cache_tag and strict.

target= input= previous=
for word; do
    case $previous in -arch | --gpu-name) target=$word ;; esac
    case $word in
    -arch=* | --gpu-name=*) target=${word#*=} ;;
    -*) ;;
    *) case $previous in -o | --output-file) ;; *) [ -f "$word" ] && input=$word ;; esac ;;
    esac
    previous=$word
done

# Triton keys its cache on the answer to --version.
case $target:$* in
:--version) "$ours" --cuda-release="$release" --version && echo "For $cache_tag"; exit ;;
:*) exec "$ours" --cuda-release="$release" "$@" ;;
esac

record() {
    [ -f "$WARPAS_JOURNAL" ] || return 0
    kernel=$(sed -n '/\.entry /{s/.*\.entry  *\([[:alnum:]_$%]*\).*/\1/p;q;}' <"${input:-/dev/null}")
    printf '%s\t%s\t%s\t%s\n' "$framework" "$target" "$kernel" "$1" >>"$WARPAS_JOURNAL"
}

{ messages=$("$ours" --cuda-release="$release" "$@" 2>&1 >&3); } 3>&1
status=$?
if [ $status = 0 ]; then
    record ''
    [ -z "$messages" ] || printf '%s\n' "$messages" >&2
    exit 0
fi

case $messages in
*"is not defined for option 'gpu-name'"*) reason="warpas has no target $target" ;;
*) reason=$(printf '%s\n' "$messages" | sed -n -E '/^ptxas (.*; )?(error|fatal) +: /{s///p;q;}') ;;
esac
record "${reason:-warpas ended with $status}"
[ -n "$strict" ] || exec "$theirs" "$@"
printf '%s\nptxas fatal   : warpas.install(strict=True) keeps this from %s\n' "$messages" "$theirs" >&2
exit 255
