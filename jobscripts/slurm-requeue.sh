#!/usr/bin/env bash
# Runs any hpcgen command under SLURM for as long as it takes. It stops before the wall time, and
# puts itself back in the queue until it is done:
#
#     sbatch jobscripts/slurm-requeue.sh epistasis --bfile study --order 3 --out results/triples
#
# MARGIN is the seconds before the wall time at which it stops (600). An attempt that is too short
# to save anything ends with status 1, and is not queued again. scancel ends the job for good.
#SBATCH --job-name=hpcgen
#SBATCH --ntasks=4
#SBATCH --cpus-per-task=16
#SBATCH --mem-per-cpu=2G
#SBATCH --time=12:00:00
#SBATCH --signal=USR1@300
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

# Only the first attempt may discard earlier work.
arguments=()
for word; do
    [[ $word == --restart && ${SLURM_RESTART_COUNT:-0} != 0 ]] || arguments+=("$word")
done

end=$(SLURM_TIME_FORMAT=%s squeue --noheader --job "$SLURM_JOB_ID" --format %e || true)
if [[ $end =~ ^[0-9]+$ ]]; then
    left=$((end - $(date +%s) - ${MARGIN:-600}))
    export HPCGEN_TIME_LIMIT=$((left > 0 ? left : 0))s
fi

# srun uses the site's own MPI plugin. For another, set HPCGEN_LAUNCHER="srun --mpi=pmix" or so.
read -ra launcher <<<"${HPCGEN_LAUNCHER:-srun}"
# Otherwise srun may kill the ranks that are still ending, and turn status 75 into 143.
if [[ ${launcher[0]##*/} == srun ]]; then launcher+=(--kill-on-bad-exit=0); fi
export SRUN_CPUS_PER_TASK=${SLURM_CPUS_PER_TASK:-1} HPCGEN_THREADS=${SLURM_CPUS_PER_TASK:-1}
status=0
"${launcher[@]}" hpcgen "${arguments[@]}" || status=$?
if ((status == 75)); then
    scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
