# Null budget: 2 s on a CPU, 60 s on a local GPU, 900 s on a cluster's GPU.
budget_s: null
setup_limit_s: 900
cache: null
repeats: 1
