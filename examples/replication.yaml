# A small replication for two CPU cores: every arm at three learning rates, with five seeds.
# docs/replication.md has its result and its limits.
#
#   ./dev build
#   build/bin/geosweep run examples/replication.yaml --workers 2 --threads 1
#   build/bin/geosweep compare replication --best-over lr
name: replication
parameters:
  dataset: ../build/corpora/prose.txt
  norm: [pre, post, deepnorm, sandwich, geonorm]
  decay: [harmonic, sqrt, linear]
  lr: [1e-3, 3e-3, 1e-2]  # the default for this width, and two steps up
  seed: [1, 2, 3, 4, 5]

  # Chosen for time alone, before any run.
  model_size: micro
  seq_len: 64
  batch_size: 8
  steps: 500
  eval_tokens: 16384
  eval_every: 250

# The three choices that the paper leaves open, each changed alone.
include:
  - {norm: geonorm, decay: harmonic, embedding_norm: false}
  - {norm: geonorm, decay: harmonic, input_norm: true}
  - {norm: geonorm, decay: harmonic, tie_embeddings: true}

compare:
  by: [norm, decay, embedding_norm, input_norm, tie_embeddings]
