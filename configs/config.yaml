# What every experiment starts from. docs/experiments.md explains each key.
defaults:
  - _self_
  - cluster: auto
  - measure: default

description: ""
workloads: {}
params: {}
cases: {}
output: null
tag: null
reuse: null
max_seq_len: null
wait: false
metric: ms
report: {}
gates: {}
chains: {}
require: []
