#!/bin/bash
# Measures every node of a Slurm job, then judges the fleet. The exit status is the verdict; see docs/cluster.md.
#SBATCH --job-name=warpmeter
#SBATCH --exclusive
#SBATCH --mem=0
#SBATCH --no-kill
#SBATCH --no-requeue
#SBATCH --time=30
set -euo pipefail

usage="sbatch --nodes=N --gpus-per-node=N deploy/slurm.sh --expect TEXT [--waive CHECK]...
  [--sustain SECONDS] [--timeout SECONDS] [--nodelist HOSTLIST] [--out DIR]"
judging_s=120

refuse() {
  echo "$*" >&2
  exit 2
}

[[ ${SLURM_JOB_ID:-} ]] || refuse "This runs inside a job: $usage"
expect="" waivers=() sustain="" timeout=900 nodelist=$SLURM_JOB_NODELIST
out=results/slurm-$SLURM_JOB_ID-$(date -u +%Y%m%dT%H%M%SZ)
while (($#)); do
  [[ $1 != --*=* ]] || set -- "${1%%=*}" "${1#*=}" "${@:2}"
  [[ ${2:-} ]] || refuse "$1 has no value. Usage: $usage"
  case $1 in
    --expect) expect=$2 ;;
    --waive) waivers+=("--waive=$2") ;;
    --sustain) sustain=$2 ;;
    --timeout) timeout=$2 ;;
    --nodelist) nodelist=$2 ;;
    --out) out=$2 ;;
    *) refuse "$1 is not an option. Usage: $usage" ;;
  esac
  shift 2
done
[[ $expect ]] || refuse "--expect is missing. Usage: $usage"
for seconds in "$timeout" "${sustain:-1}"; do
  [[ $seconds =~ ^[1-9][0-9]{0,6}$ ]] || refuse "$seconds is not a whole, positive number of seconds."
done
warpmeter=$(command -v warpmeter) || refuse "warpmeter is not on the PATH; activate its environment first."
mapfile -t nodes < <(scontrol show hostnames "$nodelist" | sort -u)
((${#nodes[@]})) || refuse "$nodelist names no node."

# Were the job's time to end first, one hung node would cost the verdict on all.
limit=$((timeout + ${sustain:-0}))
end=$(SLURM_TIME_FORMAT=%s squeue --noheader --jobs="$SLURM_JOB_ID" --format=%e)
if [[ $end =~ ^[0-9]+$ ]] && ((end - $(date +%s) < limit + judging_s)); then
  refuse "The job could end before its verdict; give sbatch --time=$(((limit + judging_s) / 60 + 2))."
fi

[[ $out == /* ]] || out=$PWD/$out
mkdir -p "$(dirname "$out")" || refuse "Choose another --out."
mkdir "$out" || refuse "Every job needs a new folder, so that old results never count; choose another --out."
echo "Measuring ${#nodes[@]} nodes into $out, for at most $limit s."

# Each node has a step of its own, since one step for all is aborted when any node cannot start its task.
# The time limit is on srun, which can be killed even when its task cannot.
unset CUDA_VISIBLE_DEVICES SLURM_GPUS  # these describe this host and the whole job
for node in "${nodes[@]}"; do
  mkdir -p "$out/nodes/$node" "$out/logs/$node"
  # shellcheck disable=SC2016
  timeout --kill-after=3 "$limit" \
    srun --nodelist="$node" --nodes=1 --ntasks=1 --whole --cpu-bind=none --mpi=none --export=ALL \
    sh -c '"$@"; echo $? >"$0"' "$out/logs/$node/status" \
    "$warpmeter" run --quick --expect="$expect" "${waivers[@]}" ${sustain:+"--sustain=$sustain"} \
    --label="$node" --out="$out/nodes/$node" </dev/null &>"$out/logs/$node/log" &
done
wait

for node in "${nodes[@]}"; do
  record=$out/nodes/$node/run.json
  grep -qsx '[012]' "$out/logs/$node/status" && [[ -e $record ]] && continue
  echo "$node did not finish. The end of $out/logs/$node/log:"
  tail -n 5 "$out/logs/$node/log" || true
  # A record that was cut short fails, and is evidence. A whole one would pass a node that then died or hung.
  [[ ! -e $record ]] || grep -q '"complete":false' "$record" || mv "$record" "$out/logs/$node/"
done
exec "$warpmeter" report "${nodes[@]/#/"$out/nodes/"}" --expect="$expect" "${waivers[@]}" \
  --nodes="${#nodes[@]}" --out="$out/fleet"
