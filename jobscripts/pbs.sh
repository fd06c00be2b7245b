#!/usr/bin/env bash
# Runs any hpcgen analysis under PBS Pro or OpenPBS, one rank to 16 cores:
#
#     qsub -V -v ARGS="epistasis --bfile study --out results/pairs" jobscripts/pbs.sh
#
# Exit status 75 means that the time ran out: submit the same line again to resume.
#PBS -N hpcgen
#PBS -l select=2:ncpus=32:mpiprocs=2:ompthreads=16
#PBS -l walltime=12:00:00
#PBS -j oe
set -euo pipefail
cd "$PBS_O_WORKDIR"

read -ra arguments <<<"$ARGS"
ranks=$(wc -l <"$PBS_NODEFILE")
# Keep the time limit a little below the wall time.
exec mpiexec -n "$ranks" --bind-to none hpcgen "${arguments[@]}" --time-limit 11:45:00
