# An unattended job on a secured cluster, with an environment that is already in HDFS.
environment: hdfs:///user/video/environment.tar.gz
principal: video@EXAMPLE.ORG
keytab: ~/video.keytab
n_workers: 12
worker_vcores: 4
worker_memory: 4 GiB
start_timeout: 1 hour  # the queue may be long
