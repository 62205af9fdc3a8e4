#!/usr/bin/env bash
# What every attempt runs. It records its start, that it is still alive, and its end.
# Arguments: the trial's folder, the longest that it may take in milliseconds, the percentage that fail.
folder=$1 longest=$2 failing=$3

note() {
    local IFS='|'
    echo "${EPOCHREALTIME%???}|$$-$QUORATE_FENCE|$*" >>"$folder/attempts.log"
}

note start "$QUORATE_JOB" "$QUORATE_RUN" "$QUORATE_SCHEDULED_AT" "$QUORATE_SHARD" "$QUORATE_SHARD_PARAM" \
    "$QUORATE_ATTEMPT" "$QUORATE_FENCE" "$QUORATE_WORKER" "$QUORATE_TIMER" "$QUORATE_PAYLOAD"

RANDOM=$QUORATE_FENCE
# A tail of more than 32 bytes gets a row of its own in the store.
printf "%$((RANDOM % 200))s"
# Most are quick, so that a queue which the long ones build up drains again.
((RANDOM % 4 == 0)) || longest=50
((RANDOM % 2 == 0)) && trap '' TERM
status=$((RANDOM % 100 < failing))
end=$((${EPOCHREALTIME/./} + RANDOM % longest * 1000))

while ((${EPOCHREALTIME/./} < end)) && [[ ! -e $folder/healed ]]; do
    # Nothing is ever written to this pipe, so it is a sleep that starts no process.
    read -r -t 0.05 <>"$folder/silence"
    note alive
done
note end $status
exit $status
