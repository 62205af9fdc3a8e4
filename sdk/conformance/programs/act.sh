# What the jobs of the conformance suite run under `quorate worker`: sh act.sh FOLDER PARAM
folder=$1

note() {
    echo "$1 $QUORATE_JOB $QUORATE_RUN $QUORATE_SHARD $QUORATE_ATTEMPT $QUORATE_WORKER" >> "$folder/notes"
}

trap 'note stopped; exit 1' TERM
note start
case $2 in
context)
    printf '%s\n' "job=$QUORATE_JOB" "namespace=$QUORATE_NAMESPACE" "run=$QUORATE_RUN" \
        "due_ms=$(date -d "$QUORATE_SCHEDULED_AT" +%s%3N)" "shard=$QUORATE_SHARD" \
        "shards=$QUORATE_SHARDS" "param=$QUORATE_SHARD_PARAM" "attempt=$QUORATE_ATTEMPT" \
        "fence=$QUORATE_FENCE" "worker=$QUORATE_WORKER" "timer=$QUORATE_TIMER" \
        "payload=$QUORATE_PAYLOAD" "idempotency_key=$QUORATE_IDEMPOTENCY_KEY"
    ;;
fail | flaky)
    if [ "$2" = fail ] || [ "$QUORATE_ATTEMPT" -lt 3 ]; then
        echo "broken on purpose" >&2
        exit 1
    fi
    ;;
wait)
    echo waiting
    until [ -e "$folder/$QUORATE_JOB.open" ]; do sleep 0.02; done
    echo released
    note end
    ;;
local)
    echo "$QUORATE_DATE $QUORATE_LOCAL_TIME $QUORATE_TIMEZONE"
    ;;
give)
    printf '["%s", "%s"]' "$QUORATE_SHARD_PARAM" "$QUORATE_ATTEMPT" > "$QUORATE_RESULT"
    ;;
echo)
    if [ -n "$QUORATE_INPUTS" ]; then cat "$QUORATE_INPUTS"; else echo '{}'; fi > "$QUORATE_RESULT"
    ;;
chatty)
    seq 0 4999 | sed 's/.*/line & 对账/'
    ;;
esac
