# The config as resolved. Scull rewrites it at each run.
model:
  program: /jobs/v1_control_flow/program
  output: scores
data:
  train:
    x: /jobs/v1_control_flow/x.npy
    label: /jobs/v1_control_flow/y.npy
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
