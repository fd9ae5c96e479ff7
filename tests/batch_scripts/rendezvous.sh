#!/bin/bash
#SBATCH --nodes=2 --ntasks-per-node=1
export MASTER_ADDR=$(scontrol show hostnames | head -n 1) MASTER_PORT=$((10000 + SLURM_JOB_ID % 10000))
srun --wait=60 --kill-on-bad-exit=1 --jobid "$SLURM_JOB_ID" python3 -c '
import os, socket, time
place = os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])
if os.environ["SLURM_PROCID"] == "0":
    print(socket.create_server(("", place[1])).accept()[0].recv(9).decode())
else:
    while (peer := socket.socket()).connect_ex(place):
        time.sleep(0.1)
    peer.sendall(b"hello")'
