#!/bin/bash
# A comparison as a job array. Each task takes its share of the runs, and does one at a time on each core.
#
#     sbatch launch/compare.sbatch experiment.toml --algorithm bank,reduction,dogd --seeds 20 --out runs/study
#
# The task that ends last writes the ranking and the report. None needs MPI.
#
#SBATCH --job-name=mpidooco-compare
#SBATCH --array=0-7
#SBATCH --ntasks=1
#SBATCH --cpus-per-task=4
#SBATCH --time=04:00:00
#SBATCH --signal=B:USR1@300
#SBATCH --requeue
#SBATCH --open-mode=append

trap 'signalled=1; kill -USR1 "$task"' USR1
mpidooco compare "$@" --shard "$SLURM_ARRAY_TASK_ID/$SLURM_ARRAY_TASK_COUNT" --ranks "$SLURM_CPUS_PER_TASK" &
task=$!
wait "$task"
status=$?
if [[ $signalled ]]; then  # the signal cut that wait short
    trap '' USR1
    wait "$task"
    status=$?
fi

if [[ $status -eq 75 ]]; then
    scontrol requeue "${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID"
fi
exit "$status"
