#!/bin/bash
# slurm_cluster.sh DIR COMMAND...: runs the command beside a real Slurm of three nodes, with its state in DIR.
# It needs root. The cluster has its own network and process ids, so all of it ends with the command.
set -euo pipefail
[[ $$ == 1 ]] || exec unshare --net --pid --mount-proc --kill-child bash "$0" "$@"

state=$1
shift
ip link set lo up
ip address add 127.0.0.2/8 dev lo  # getaddrinfo offers IPv4 only where there is more than 127.0.0.1

export SLURM_CONF=$state/slurm.conf
cat >"$SLURM_CONF" <<CONF
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
AuthInfo=socket=$state/munge.socket
StateSaveLocation=$state
SlurmctldPidFile=$state/slurmctld.pid
SlurmdPidFile=$state/%n.pid
SlurmdSpoolDir=$state/%n
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
GresTypes=gpu
NodeName=node[1-3] NodeHostname=localhost NodeAddr=127.0.0.1 Port=[7001-7003] CPUs=4 RealMemory=1000 Gres=gpu:2
PartitionName=all Nodes=ALL Default=YES
CONF
echo "Name=gpu File=/dev/null,/dev/zero Flags=nvidia_gpu_env" >"$state/gres.conf"

await() {
  for _ in {1..600}; do
    "$@" && return
    sleep 0.1
  done
  tail "$state"/*.log >&2
  exit 70
}
all_idle() { [[ $(sinfo --noheader --states=idle --responding --format=%D) == 3 ]]; }

mungekey --create --keyfile="$state/munge.key"
munged --foreground --force --key-file="$state/munge.key" --socket="$state/munge.socket" \
  --pid-file="$state/munge.pid" --seed-file="$state/munge.seed" &>"$state/munge.log" &
await test -S "$state/munge.socket"
slurmctld -D &>"$state/slurmctld.log" &
await grep -q "Running as primary" "$state/slurmctld.log"
for node in node{1..3}; do slurmd -D -N "$node" &>"$state/$node.log" & done
await all_idle
"$@"
