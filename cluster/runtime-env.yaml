# What `ray job submit` sends along. Nodes need the dependencies already, but run this checkout's code.
# Files that git ignores are not sent. Keep storage keys on the nodes: Ray shows this file to all who see the job.
working_dir: .
excludes: [/benchmarks, /cluster, /docs, /k8s, /tests]
env_vars:
  PYTHONUTF8: "1"  # for the tables in the job's log, whatever the node's locale
