#!/usr/bin/env bash
# Runs any hpcgen command on the CPUs of PBS Pro or OpenPBS, as ranks of 16 threads:
#
#     ARGS="epistasis --bfile study --out results/pairs" qsub -V jobscripts/pbs.sh
#
# Exit status 75 means that the time ran out: submit it again, without any --restart, to resume.
#PBS -N hpcgen
#PBS -l select=2:ncpus=32:mpiprocs=2:ompthreads=16:mem=64gb
#PBS -l walltime=12:00:00
#PBS -j oe
set -euo pipefail
cd "$PBS_O_WORKDIR"

# ARGS is split into words as a shell would, with its quotes.
xargs true <<<"${ARGS:?give the command as ARGS}"
mapfile -d "" arguments < <(xargs printf "%s\0" <<<"$ARGS")
# PBS_NODEFILE has a line for each rank. Unbound, a rank's threads share the job's cores; to bind
# them, use "mpiexec --map-by slot:PE=16" for Open MPI, or "mpiexec --bind-to core:16" for MPICH.
read -ra launcher <<<"${HPCGEN_LAUNCHER:-mpiexec --bind-to none}"
launcher+=(-n "$(wc -l <"$PBS_NODEFILE")")
# Keep the time limit a little below the wall time.
export HPCGEN_THREADS=${OMP_NUM_THREADS:-} HPCGEN_TIME_LIMIT=${HPCGEN_TIME_LIMIT:-11:45:00}
exec "${launcher[@]}" hpcgen "${arguments[@]}"
