# Stands in for kubectl and sleep. Each `get` answers with the next line of $ANSWERS.
kubectl() {
    printf '%s\n' "$*" >&3
    case "$1 $2" in
    "create job") [ "$4" = --from=cronjob/report ] && echo manifest ;;
    "patch --local") [ "$(cat)" = manifest ] && echo patched ;;
    "create --filename=-") [ "$(cat)" = patched ] ;;
    get*)
        # A script that asks more than the test expects must not go on for ever.
        read -r answer <&4 && [ "$answer" != . ] || kill -KILL $$
        [ "$answer" != cancel ] || kill -TERM $$
        [ "$answer" != error ] && printf '%b\n' "$answer"
        ;;
    esac
}
sleep() { :; }
exec 3>&2 2>/dev/null 4<<END
$ANSWERS
.
END
