#!/bin/bash
# A service whose ranks outlive each other. It needs Open MPI 5, and mpiexec in place of srun.
#
#     sbatch launch/serve.sbatch FOLDER --input 'in/{learner}.jsonl' --output 'out/{learner}.jsonl' --target y --follow
#
# It requeues itself, and so starts all ranks again from their checkpoints, at the time limit and when it
# ends without having finished, as it does if mpiexec or its daemon on a host dies.
#
#SBATCH --job-name=mpidooco-serve
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=1
#SBATCH --time=24:00:00
#SBATCH --no-kill
#SBATCH --signal=B:USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append

folder=${1:?give the folder of the service}
shift
mark=$(mktemp)
trap 'rm -f "$mark"' EXIT

trap 'signalled=1; kill -USR1 "$launcher"' USR1
mpiexec --with-ft ulfm --mca async_mpi_finalize 1 --mca pml ob1 --mca mpi_yield_when_idle 0 \
    --prtemca oob_tcp_keepalive_time 0 -n "$SLURM_NTASKS" mpidooco serve "$@" --out "$folder" &
launcher=$!
wait "$launcher"
status=$?
if [[ $signalled ]]; then  # the signal cut that wait short
    trap '' USR1
    for _ in {1..60}; do kill -0 "$launcher" 2> /dev/null && sleep 1; done
    kill -KILL "$launcher" 2> /dev/null  # it would wait for ever for a host that is off
    wait "$launcher"
    status=$?
fi

# mpiexec exits with 0 when it has lost a daemon, so the folder has the last word.
if [[ $status -eq 0 ]] && ! grep -q '^  "status": "finished"' "$folder/status.json"; then
    status=1
fi
# Neither a refused command nor one that never got as far as serving would do better next time.
if [[ $status -ne 0 && $status -ne 2 && $folder/status.json -nt $mark ]]; then
    # A job that was cancelled stays so.
    [[ $(squeue --noheader --format=%T --job "$SLURM_JOB_ID") == RUNNING ]] && scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
