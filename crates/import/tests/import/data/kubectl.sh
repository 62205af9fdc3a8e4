# Stands in for kubectl and sleep. Each `get` answers with the next line of $STATES.
kubectl() {
    echo "$1" >&3
    case $1 in
    create) [ "$4 $5" = "--from=cronjob/report --namespace=shop" ] && echo "job.batch/$3" ;;
    get)
        read -r state <&4
        [ "$state" != cancel ] || kill -TERM $$
        [ "$state" != error ] && echo "$state"
        ;;
    esac
}
sleep() { :; }
exec 3>&2 2>/dev/null 4<<END
$STATES
END
