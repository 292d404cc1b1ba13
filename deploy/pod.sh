#!/bin/bash
# One pod of job.yaml: measures its node, waits for the nodes that its arguments name, and judges them all.
# Every pod judges, so that the verdict depends on no single node. The exit status is the verdict.
set -euo pipefail

: "${EXPECT:?}" "${NODE:?}" "${OUT:?}" "${1:?name the nodes}"
nodes=("$@") timeout=${TIMEOUT:-900} sustain=${SUSTAIN:-}
for seconds in "$timeout" "${sustain:-1}"; do
  [[ $seconds =~ ^[1-9][0-9]{0,6}$ ]] || { echo "$seconds is not a whole, positive number of seconds." >&2; exit 2; }
done
read -ra waivers <<<"${WAIVE:-}"
waivers=("${waivers[@]/#/--waive=}")

mkdir -p "$OUT/logs" "${nodes[@]/#/"$OUT/nodes/"}"
mkdir "$OUT/logs/$NODE" || { echo "$NODE has had its pod; this one was for a node that took none." >&2; exit 1; }
echo "Measuring $NODE into $OUT."

# In the background, since a process that hangs in the driver can be neither killed nor waited for.
{
  status=0
  warpmeter run --quick --expect="$EXPECT" "${waivers[@]}" ${sustain:+"--sustain=$sustain"} \
    --label="$NODE" --out="$OUT/nodes/$NODE" || status=$?
  echo $status >"$OUT/logs/$NODE/status"
} &>"$OUT/logs/$NODE/log" &

deadline=$((SECONDS + timeout + ${sustain:-0}))
for node in "${nodes[@]}"; do
  until [[ -s $OUT/logs/$node/status ]] || ((SECONDS >= deadline)); do sleep 1; done
done

for node in "${nodes[@]}"; do
  record=$OUT/nodes/$node/run.json
  grep -qsx '[012]' "$OUT/logs/$node/status" && [[ -e $record ]] && continue
  echo "$node did not finish. The end of its log:"
  tail -n 5 "$OUT/logs/$node/log" || true
  # A record that was cut short fails, and is evidence. A whole one would pass a node that then died or hung.
  [[ ! -e $record ]] || grep -q '"complete":false' "$record" || mv "$record" "$OUT/logs/$node/"
done
exec warpmeter report "${nodes[@]/#/"$OUT/nodes/"}" --expect="$EXPECT" "${waivers[@]}" \
  --nodes="${#nodes[@]}" --out="$OUT/fleet/$NODE"
