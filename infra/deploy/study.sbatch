#!/usr/bin/env bash
# One study on 1 to N SLURM nodes:  sbatch --nodes=4 study.sbatch study.yaml --store /shared/polyplab
# Three minutes before the time limit it saves its checkpoints and queues itself again.
#SBATCH --job-name=polyplab
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=8
#SBATCH --gpus-per-node=1
#SBATCH --mem=48G
#SBATCH --time=24:00:00
#SBATCH --signal=B:USR1@180
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

mapfile -t hosts < <(scontrol show hostnames "$SLURM_JOB_NODELIST")
port=$((20000 + SLURM_JOB_ID % 10000)) # other jobs may share these nodes
RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0
scratch=${RAY_TMPDIR:-/tmp}/polyplab-j$SLURM_JOB_ID

# Ray would count the whole node's CPUs, GPUs and memory.
node=(ray start --block --num-cpus="$SLURM_CPUS_PER_TASK" --num-gpus="${SLURM_GPUS_ON_NODE:-0}" --temp-dir="$scratch/r"
  --object-store-memory=1000000000 --min-worker-port=0 --max-worker-port=0 --dashboard-agent-listen-port=0)
steps=()
start() {
  srun --overlap --nodes=1 --ntasks=1 --cpus-per-task="$SLURM_CPUS_PER_TASK" --nodelist="$1" \
    sh -c 'mkdir -p "$0" && chmod 700 "$0" && exec "$@"' "$scratch" "${@:2}" & # Ray opens its own folder to all
  steps+=($!)
}
trap 'kill "${steps[@]}" 2>/dev/null; wait; rm -rf "$scratch"' EXIT

# A head whose home holds this file asks no cloud metadata address. Its workers get the real caches back.
mkdir -p "$scratch" && chmod 700 "$scratch" && echo '{}' >"$scratch/ray_bootstrap_config.yaml"
ln -sfn "$HOME/.aws" "$scratch/.aws"
export XDG_CACHE_HOME=${XDG_CACHE_HOME:-$HOME/.cache} PYTHONUSERBASE=${PYTHONUSERBASE:-$HOME/.local}
start "${hosts[0]}" env HOME="$scratch" "${node[@]}" --head --port="$port" --include-dashboard=false
export RAY_ADDRESS=${hosts[0]}:$port
for host in "${hosts[@]:1}"; do
  start "$host" "${node[@]}" --address="$RAY_ADDRESS"
done
timeout 600 python -c "
import time, ray
ray.init()
while sum(node['Alive'] for node in ray.nodes()) < ${#hosts[@]}: time.sleep(1)"

polyplab run "$@" &
study=$!
trap 'kill -TERM $study' USR1 TERM
status=0
wait $study || status=$?
if ((status > 128)); then # a signal ended the wait, and not yet the study
  wait $study || true
fi
if ((status == 128 + $(kill -l USR1))); then # scancel sends TERM, and its job must stay away
  scontrol requeue "$SLURM_JOB_ID"
fi
exit $status
