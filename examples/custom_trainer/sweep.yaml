# Three activations in a model that geosweep knows nothing about. From the repository's root, with
# a Python that has PyTorch and NumPy:
#
#   build/bin/geosweep run examples/custom_trainer/sweep.yaml \
#       --trainer 'mlp=python examples/custom_trainer/train.py'
name: activations
trainer: mlp
same_batches: true # train.py draws a batch from the seed and the step alone
parameters:
  dataset: ../../build/corpora/prose.txt # ./dev build makes it; any text file will do
  activation: [relu, gelu, tanh]
  hidden: 128
  lr: 3e-3
  steps: 1000
  seed: [1, 2, 3]
compare: {by: [activation], baseline: {activation: relu}}
