# What ./dev demo runs: 7 arms with 3 seeds each, cut down to fit two minutes on two cores.
# Runs this short show the tool. They do not test the paper.
name: demo
parameters:
  # CMake's manual, packed by the build. ../build/corpora/code.txt holds C++ headers;
  # list both, and the table has a block for each.
  dataset: ../build/corpora/prose.txt
  norm: [pre, post, deepnorm, sandwich, geonorm]
  decay: [harmonic, sqrt, linear]  # applies to geonorm alone
  seed: [1, 2, 3]

  # Chosen for time alone. Everything else, the learning rate too, is the default.
  model_size: micro
  seq_len: 32
  batch_size: 8
  steps: 360
  eval_tokens: 8192
  eval_every: 90
