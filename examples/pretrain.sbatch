#!/usr/bin/env bash
# The paper's run of large, on 4 nodes of 8 GPUs. Submit it from the checkout, in its Python environment:
#   sbatch examples/pretrain.sbatch /shared/store /shared/runs/large
#SBATCH --job-name=spanbert
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=8
#SBATCH --cpus-per-task=32
#SBATCH --mem=0
# Twenty jobs of a day, one after another. Each resumes the run, and once it has finished the rest end at once.
#SBATCH --time=24:00:00
#SBATCH --array=1-20%1
#SBATCH --requeue
#SBATCH --open-mode=append
# Ten minutes before the limit, Slurm signals each torchrun.
#SBATCH --signal=USR1@600
set -euo pipefail

first_node=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | sed -n 1p)

# By default torchrun dies of SIGUSR1 without passing it on, and kills its workers 30 seconds after a signal.
# The variable is --shutdown-timeout, in a form that a torchrun without that flag ignores.
export TORCH_ELASTIC_SHUTDOWN_TIMEOUT=300
srun torchrun \
  --signals-to-handle=SIGTERM,SIGINT,SIGHUP,SIGUSR1 \
  --max-restarts=3 \
  --nnodes "$SLURM_JOB_NUM_NODES" --nproc-per-node 8 \
  --rdzv-backend c10d --rdzv-endpoint "$first_node:29500" --rdzv-id "$SLURM_JOB_ID" \
  pretrain.py --recipe spanbert-large --data "$1" --out "$2" \
  --val-share 0.001 --val-every 10000 --save-every 10000 --save-every-minutes 30 --milestone-every 200000 --log-every 100
