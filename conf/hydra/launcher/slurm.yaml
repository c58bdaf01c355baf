# python run.py -m experiment=table1 hydra/launcher=slurm hydra.launcher.partition=NAME
# One Slurm job per run. At the time limit a job is requeued, and resumes from its checkpoint.
defaults:
  - submitit_slurm
  - _self_

timeout_min: 240
max_num_timeout: 100
cpus_per_task: 4
mem_gb: 4
