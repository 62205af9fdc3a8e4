kube() { kubectl "$@" --namespace="$NAMESPACE"; }
get() {
  tries=1
  until kube get "$@"; do
    [ $((tries += 1)) -le 60 ] || return 1
    sleep 1
  done
}
started=$(date +%s) label=quorate-cronjob reported=
states='{.status.conditions[?(@.status=="True")].type}'
facts=$(get "cronjob/$CRONJOB" --output='jsonpath={.metadata.uid},{.spec.startingDeadlineSeconds},{.spec.jobTemplate.spec.ttlSecondsAfterFinished}') || exit
uid=${facts%%,*} ttl=${facts##*,} deadline=${facts#*,}
deadline=${deadline%,*}

# An earlier run may have left a Job behind, and a deleted Job's pods take time to stop.
while [ "$CONCURRENCY_POLICY" != Allow ]; do
  all=$(get jobs --output="jsonpath={range .items[*]}{.metadata.name},{.metadata.ownerReferences[*].uid},{.metadata.deletionTimestamp},$states{\"\\n\"}{end}") || exit
  earlier=$(echo "$all" | while IFS=, read -r name owners deleted state; do
    case $owners in *"$uid"*) ;; *) continue ;; esac
    case $deleted,$state in ,*Complete* | ,*Failed*) ;; *) echo "job/$name" ;; esac
  done)
  pods=$(get pods --selector="$label=$CRONJOB" --field-selector=status.phase!=Succeeded,status.phase!=Failed --output=name) || exit
  [ -n "$earlier$pods" ] || break
  [ "$earlier$pods" = "$reported" ] || echo Waiting for $earlier $pods
  reported=$earlier$pods
  if [ "$CONCURRENCY_POLICY" = Replace ]; then
    [ -z "$earlier" ] || kube delete $earlier --cascade=foreground --wait=false --ignore-not-found >/dev/null || exit
  elif [ -n "$deadline" ] && [ $(($(date +%s) - started)) -ge "$deadline" ]; then
    echo "Not started: an earlier Job outlasted startingDeadlineSeconds" >&2
    exit 1
  fi
  sleep 2
done

# History limits count only the Jobs that the CronJob controls, so this one is not controlled until its
# result has been read. If this run is lost, Kubernetes deletes the Job a day after it ends.
owned() { echo '"metadata":{"ownerReferences":[{"uid":"'"$uid"'","controller":'"$1"'}]}'; }
name=$JOB_PREFIX-$(date +%s)-$$
manifest=$(kube create job "$name" --from="cronjob/$CRONJOB" --dry-run=client --output=json) || exit
manifest=$(printf '%s\n' "$manifest" | kube patch --local --filename=- --output=json \
  --patch='{'"$(owned false)"',"spec":{"ttlSecondsAfterFinished":86400,"template":{"metadata":{"labels":{"'"$label"'":"'"$CRONJOB"'"}}}}}') || exit
trap 'kube delete "job/$name" --cascade=foreground --wait=false --ignore-not-found; exit 143' TERM
printf '%s\n' "$manifest" | kube create --filename=- --validate=false || exit
while :; do
  state=$(get "job/$name" --ignore-not-found --output="jsonpath={.kind} $states") ||
    { echo "job/$name cannot be read, and may still run" >&2; exit 1; }
  case $state in
    *Complete*) status=0; break ;;
    *Failed*) status=1; break ;;
    '') echo "job/$name was deleted before it ended" >&2; exit 1 ;;
  esac
  sleep 1
done
kube logs "job/$name" --all-containers
kube patch "job/$name" --patch='{'"$(owned true)"',"spec":{"ttlSecondsAfterFinished":'"${ttl:-null}"'}}' >/dev/null
exit $status
