#!/bin/bash
# One run under mpiexec. It saves a checkpoint five minutes before the time limit, and requeues itself.
#
#     sbatch launch/mpirun.sbatch RUN_FOLDER [arguments of `mpidooco run`]
#     sbatch launch/mpirun.sbatch RUN_FOLDER       # with no arguments, it resumes the run there
#
# sbatch passes your environment on, so first load the MPI module and activate the virtual environment.
#
#SBATCH --job-name=mpidooco
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --time=12:00:00
#SBATCH --signal=B:USR1@300
#SBATCH --requeue
#SBATCH --open-mode=append

folder=${1:?give the run folder}
shift
if [[ -f $folder/settings.json && ${SLURM_RESTART_COUNT:-0} -gt 0 || $# -eq 0 ]]; then
    job=(resume "$folder")
else
    job=(run "$@" --out "$folder")
fi

# The signal comes to this script, which hands it on. Intel's mpirun is a shell script that it would kill.
trap 'signalled=1; kill -USR1 "$launcher"' USR1
mpiexec -n "$SLURM_NTASKS" mpidooco "${job[@]}" &
launcher=$!
wait "$launcher"
status=$?
if [[ $signalled ]]; then  # the signal cut that wait short
    trap '' USR1
    wait "$launcher"
    status=$?
fi

# 75 says "stopped with a checkpoint". A signal that finds the ranks still starting kills them instead.
if [[ $status -eq 75 || $signalled && $status -gt 2 ]]; then
    scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
