#!/usr/bin/env bash
# Runs any hpcgen command under PBS Pro or OpenPBS for as long as it takes. It stops before the
# wall time, and submits itself again until it is done:
#
#     ARGS="epistasis --bfile study --order 3 --out triples" qsub -V jobscripts/pbs-requeue.sh
#
# Set the resources below, since those given to qsub are not passed on.
#PBS -N hpcgen
#PBS -r y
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
status=0
"${launcher[@]}" hpcgen "${arguments[@]}" || status=$?
if ((status == 75)); then
    # Only the first attempt may discard earlier work.
    ARGS=${ARGS// --restart/} exec qsub -V -W "depend=afterany:$PBS_JOBID" "$0"
fi
exit "$status"
