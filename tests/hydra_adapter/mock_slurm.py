"""Mock sbatch, sacct and scancel: `python mock_slurm.py COMMAND ARGUMENTS`.

Each call is appended to calls.jsonl in the working directory. If MOCK_SLURM_STATES is set, it
lists the final state of each task of an array, and sbatch runs the tasks that are COMPLETED.
Otherwise the jobs stay pending, and sacct interrupts its caller.
"""

import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

MAX_ARRAY_SIZE = 1001
CALLS_PATH = Path("calls.jsonl")
STATES = os.environ.get("MOCK_SLURM_STATES", "").split()


def record_call(**values):
    with CALLS_PATH.open("a") as file:
        print(json.dumps({"command": sys.argv[1]} | values), file=file)


def submit_array(script_path):
    options = dict(re.findall(r"#SBATCH --([\w-]+)=(.*)", Path(script_path).read_text()))
    task_count = int(re.match(r"0-(\d+)", options.get("array", "0-0"))[1]) + 1
    if task_count > MAX_ARRAY_SIZE:
        sys.exit("sbatch: error: Invalid job array specification")
    if len(options.keys() & {"mem", "mem-per-cpu", "mem-per-gpu"}) > 1:
        sys.exit("sbatch: fatal: --mem, --mem-per-cpu, and --mem-per-gpu are mutually exclusive.")
    record_call(options=options, task_count=task_count)
    job_id = str(100 + CALLS_PATH.read_text().count('"sbatch"'))
    for index in (index for index, state in enumerate(STATES) if state == "COMPLETED"):
        log_path = Path(options["output"].replace("%A", job_id).replace("%a", str(index)))
        log_path.parent.mkdir(parents=True, exist_ok=True)
        variables = {"SLURM_JOB_ID": job_id, "SLURM_ARRAY_JOB_ID": job_id}
        variables["SLURM_ARRAY_TASK_ID"] = str(index)
        with log_path.open("w") as log:
            command = ["bash", "-s"]
            script = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=log, stderr=log, env=os.environ | variables
            )
        script.stdin.write(Path(script_path).read_bytes())
        script.stdin.close()
    print(f"Submitted batch job {job_id}")


def print_states(*arguments):
    if not STATES:
        os.kill(os.getppid(), signal.SIGTERM)
    print("JobID|State|NodeList")
    for index, state in enumerate(STATES):
        # submitit sees from its result file that a job has completed.
        print(f"{arguments[-1]}_{index}|{'RUNNING' if state == 'COMPLETED' else state}|node1")


def cancel_jobs(*job_ids):
    record_call(job_ids=job_ids)


if __name__ == "__main__":
    {"sbatch": submit_array, "sacct": print_states, "scancel": cancel_jobs}[sys.argv[1]](
        *sys.argv[2:]
    )
