job=$(kubectl create job "$JOB_PREFIX-$(date +%s)-$$" --from="cronjob/$CRONJOB" --namespace="$NAMESPACE" --output=name) || exit
on_job() { kubectl "$@" "$job" --namespace="$NAMESPACE"; }
trap 'on_job delete --wait=false; exit 143' TERM
echo "Created $job"
errors=0
while :; do
  state=$(on_job get --ignore-not-found --output='jsonpath={.kind} {.status.conditions[?(@.status=="True")].type}') &&
    errors=0 || { state=unknown errors=$((errors + 1)); }
  case $state in
    *Complete*) status=0; break ;;
    *Failed*) status=1; break ;;
    '') echo "$job was deleted before its result was read" >&2; exit 1 ;;
  esac
  [ $errors -lt 60 ] || { echo "$job cannot be read, and may still run" >&2; exit 1; }
  sleep 1
done
on_job logs --all-containers
exit $status
