# The config as resolved. Scull rewrites it at each run.
model:
  layers:
    - {type: linear, units: 8, input: x, name: linear_1}
    - {type: batch_norm, name: batch_norm_1}
    - {type: relu, name: relu_1}
    - {type: dropout, rate: 0.2, name: dropout_1}
    - {type: linear, units: 3, name: linear_2}
data:
  train:
    x: /jobs/stopped_layers/x.npy
    label: /jobs/stopped_layers/y.npy
  validation: 0.2
  batch_size: 8
  label: label
  shuffle: true
optimizer:
  type: adamw
  learning_rate:
    type: cosine
    rate: 0.02
    total_steps: 80
run:
  log_steps: 10
  eval_steps: 10
  model_dir: .
  epochs: 10
  seed: 0
  threads: 0
  device: cpu
  save_steps: 1000
  keep_checkpoints: 3
export:
  best:
    metric: accuracy
    patience: 0
loss:
  type: softmax_cross_entropy
metrics:
  - type: accuracy
