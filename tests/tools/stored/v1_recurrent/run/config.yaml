# The config as resolved. Scull rewrites it at each run.
model:
  layers:
    - {type: lstm, units: 3, bidirectional: true, input: x, name: lstm_1}
    - {type: gru, units: 4, state_first: true, name: gru_1}
    - {type: linear, units: 3, name: linear_1}
data:
  train:
    x: /jobs/v1_recurrent/x.npy
    label: /jobs/v1_recurrent/y.npy
  batch_size: 4
  label: label
  shuffle: true
optimizer:
  type: momentum
  learning_rate: 0.1
run:
  model_dir: .
  max_steps: 6
  seed: 1
  threads: 0
  device: cpu
  log_steps: 100
  save_steps: 1000
  eval_steps: 1000
  keep_checkpoints: 3
loss:
  type: softmax_cross_entropy
metrics:
  - type: accuracy
