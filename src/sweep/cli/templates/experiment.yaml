description: The layer in $module.py against Hyena, attention and Mamba
workloads:
  ours:                           # the series' label
    module: &layer
      _target_: $module.Mixer
      width: ${point:hidden_dim}  # any parameter of the point
      taps: 16
    layout: tokens                # it is called with x of [batch, tokens, width]
    # The same layer in fp32, which shows its rounding error. To check a fast
    # form, name a plain one here.
    reference: *layer
  hyena: auto
  attention: auto
  mamba: auto
params:                           # `sweep list hyena` shows Hyena's parameters
  resolution: 256..4K             # tokens: 256, 512, ... On a GPU, try 256..1M
  hidden_dim: 64                  # a list, such as [64, 256], is an axis
  batch_size: 1
  causal: true                    # for Hyena, attention and Mamba: ours is causal
  backward: false                 # true times a training step
