#!/usr/bin/env bash
# Runs any hpcgen command on a SLURM cluster's CPUs, as ranks of 16 threads:
#
#     sbatch jobscripts/slurm.sh epistasis --bfile study --out results/pairs
#
# Options of sbatch override those below. Exit status 75 means that the time ran out: submit the
# same line again, without any --restart, to resume.
#SBATCH --job-name=hpcgen
#SBATCH --ntasks=4
#SBATCH --cpus-per-task=16
#SBATCH --mem-per-cpu=2G
#SBATCH --time=12:00:00
#SBATCH --signal=USR1@300
#SBATCH --open-mode=append
set -euo pipefail

# SLURM may requeue a job, and only its first attempt may discard earlier work.
arguments=()
for word; do
    [[ $word == --restart && ${SLURM_RESTART_COUNT:-0} != 0 ]] || arguments+=("$word")
done

# srun uses the site's own MPI plugin. For another, set HPCGEN_LAUNCHER="srun --mpi=pmix" or so.
read -ra launcher <<<"${HPCGEN_LAUNCHER:-srun}"
# Otherwise srun may kill the ranks that are still ending, and turn status 75 into 143.
if [[ ${launcher[0]##*/} == srun ]]; then launcher+=(--kill-on-bad-exit=0); fi
# srun binds each rank to so many cores, and does not take their number from sbatch.
export SRUN_CPUS_PER_TASK=${SLURM_CPUS_PER_TASK:-1} HPCGEN_THREADS=${SLURM_CPUS_PER_TASK:-1}
exec "${launcher[@]}" hpcgen "${arguments[@]}"
