# Four workers, each with a GPU and the cores to decode for it.
environment: environment.tar.gz
queue: gpu
n_workers: 4
worker_vcores: 8
worker_memory: 16 GiB
worker_gpus: 1
