#!/usr/bin/env bash
# Runs hpcgen epistasis or similarity as an array of phases under PBS Pro or OpenPBS, and then
# gathers them. Run it with bash, and it submits both jobs:
#
#     PHASES=8 ARGS="epistasis --bfile study --out results/pairs" bash jobscripts/pbs-array.sh
#
# If some phases run out of time, add ONLY=3 or ONLY=3-5 to resume those and gather.
#PBS -N hpcgen
#PBS -r y
#PBS -l select=1:ncpus=16:mpiprocs=1:ompthreads=16:mem=32gb
#PBS -l walltime=12:00:00
#PBS -j oe
set -euo pipefail
cd "${PBS_O_WORKDIR:-.}"

# ARGS is split into words as a shell would, with its quotes.
xargs true <<<"${ARGS:?give the command as ARGS}"
mapfile -d "" arguments < <(xargs printf "%s\0" <<<"$ARGS")
phases=${PHASES:?give their number as PHASES} previous=
for word in "${arguments[@]}"; do
    if [[ $previous == --out || $word == --out=* ]]; then out=${word#--out=}; fi
    previous=$word
done
: "${out:?the command needs --out}"

if [[ -z ${HPCGEN_STEP:-} ]]; then
    wanted=${ONLY:-1-$phases}
    if [[ ${wanted%-*} == "${wanted#*-}" ]]; then # PBS rejects an array of one
        job=$(HPCGEN_STEP=phase HPCGEN_PHASE=${wanted%-*} qsub -V "$0")
    else
        job=$(HPCGEN_STEP=phase qsub -V -J "$wanted" "$0")
    fi
    HPCGEN_STEP=gather exec qsub -V -l select=1:ncpus=1:mem=4gb -W "depend=afterok:$job" "$0"
elif [[ $HPCGEN_STEP == gather ]]; then
    mapfile -t numbers < <(seq "$phases")
    exec hpcgen gather "${numbers[@]/#/"$out.of$phases.phase"}" --out "$out"
fi

# PBS_NODEFILE has a line for each rank. Unbound, a rank's threads share the job's cores; to bind
# them, use "mpiexec --map-by slot:PE=16" for Open MPI, or "mpiexec --bind-to core:16" for MPICH.
read -ra launcher <<<"${HPCGEN_LAUNCHER:-mpiexec --bind-to none}"
launcher+=(-n "$(wc -l <"$PBS_NODEFILE")")
# Keep the time limit a little below the wall time.
export HPCGEN_THREADS=${OMP_NUM_THREADS:-} HPCGEN_TIME_LIMIT=${HPCGEN_TIME_LIMIT:-11:45:00}
phase=${HPCGEN_PHASE:-$PBS_ARRAY_INDEX}
exec "${launcher[@]}" hpcgen "${arguments[@]}" --phase "$phase/$phases" \
    --out "$out.of$phases.phase$phase"
