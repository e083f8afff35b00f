# 48 cores in 12 workers. The keys are the options of daskvid.yarn.YarnCluster.
environment: environment.tar.gz  # from `daskvid yarn pack`, next to this file
queue: default
n_workers: 12
worker_vcores: 4
worker_memory: 4 GiB
