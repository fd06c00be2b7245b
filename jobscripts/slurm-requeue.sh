#!/usr/bin/env bash
# Runs any hpcgen command under SLURM for as long as it takes. It stops before the wall time, and
# puts itself back in the queue until it is done:
#
#     sbatch jobscripts/slurm-requeue.sh epistasis --bfile study --order 3 --out results/triples
#
# MARGIN is the seconds to leave (600) for the longest step that cannot stop part-way, such as
# writing the result. If that runs out of time, submit again. scancel ends the job for good.
#SBATCH --job-name=hpcgen
#SBATCH --ntasks=4
#SBATCH --cpus-per-task=16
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

# "srun --mpi=pmi2" for MPICH, "srun --mpi=pmix" for Open MPI.
read -ra launcher <<<"${HPCGEN_LAUNCHER:-srun --mpi=pmi2}"
export SRUN_CPUS_PER_TASK=${SLURM_CPUS_PER_TASK:-1} HPCGEN_THREADS=${SLURM_CPUS_PER_TASK:-1}
status=0
"${launcher[@]}" hpcgen "${arguments[@]}" || status=$?
if ((status == 75)); then
    scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
