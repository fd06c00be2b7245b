#!/usr/bin/env bash
# Runs hpcgen epistasis or similarity as a SLURM array of phases, and then gathers them:
#
#     sbatch --array=1-8 jobscripts/slurm-array.sh epistasis --bfile study --out results/pairs
#
# If phases 3 and 5 fail or run out of time, this resumes them and gathers:
#
#     PHASES=8 sbatch --array=3,5 jobscripts/slurm-array.sh epistasis ...
#SBATCH --job-name=hpcgen
#SBATCH --array=1-8
#SBATCH --ntasks=1
#SBATCH --cpus-per-task=16
#SBATCH --mem-per-cpu=2G
#SBATCH --time=12:00:00
#SBATCH --signal=USR1@300
#SBATCH --open-mode=append
set -euo pipefail

phase=$SLURM_ARRAY_TASK_ID phases=${PHASES:-$SLURM_ARRAY_TASK_COUNT} previous=
# An array that counts from 0 does too: its first task is the last phase.
((phase)) || phase=$phases
for word; do
    if [[ $previous == --out || $word == --out=* ]]; then out=${word#--out=}; fi
    previous=$word
done
: "${out:?the command needs --out}"

# The first task submits the gather, which starts once all have succeeded.
if ((SLURM_ARRAY_TASK_ID == SLURM_ARRAY_TASK_MIN && ${SLURM_RESTART_COUNT:-0} == 0)); then
    gather=$(printf 'hpcgen gather %q{1..%d} --out %q' "$out.of$phases.phase" "$phases" "$out")
    printf '#!/usr/bin/env bash\n%s\n' "$gather" |
        sbatch --job-name=hpcgen-gather --time=2:00:00 --mem=4G --partition="$SLURM_JOB_PARTITION" \
            ${SLURM_JOB_ACCOUNT:+--account="$SLURM_JOB_ACCOUNT"} \
            --dependency="afterok:$SLURM_ARRAY_JOB_ID" --kill-on-invalid-dep=yes ||
        echo "The gather was not submitted. At the end, run: $gather" >&2
fi

# SLURM may requeue a job, and only its first attempt may discard earlier work.
arguments=()
for word; do
    [[ $word == --restart && ${SLURM_RESTART_COUNT:-0} != 0 ]] || arguments+=("$word")
done

# srun uses the site's own MPI plugin. For another, set HPCGEN_LAUNCHER="srun --mpi=pmix" or so.
read -ra launcher <<<"${HPCGEN_LAUNCHER:-srun}"
# Otherwise srun may kill the ranks that are still ending, and turn status 75 into 143.
if [[ ${launcher[0]##*/} == srun ]]; then launcher+=(--kill-on-bad-exit=0); fi
export SRUN_CPUS_PER_TASK=${SLURM_CPUS_PER_TASK:-1} HPCGEN_THREADS=${SLURM_CPUS_PER_TASK:-1}
exec "${launcher[@]}" hpcgen "${arguments[@]}" --phase "$phase/$phases" \
    --out "$out.of$phases.phase$phase"
