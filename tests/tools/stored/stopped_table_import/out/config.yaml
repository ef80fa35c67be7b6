# The config as resolved. Scull rewrites it at each run.
model:
  import: /jobs/stopped_table_import/mlp.onnx
  head:
    classes: 3
    from: b
data:
  train: /jobs/stopped_table_import/rows.csv
  label: kind
  batch_size: 16
  shuffle: true
  columns:
    age: number
    mass: number
    width: number
    kind: category
loss:
  type: softmax_cross_entropy
  class_weights: [1.0158731, 1.0158731, 0.969697]
optimizer:
  type: adamw
  learning_rate:
    type: one_cycle
    rate: 0.0001
    pct_start: 0.1
    total_steps: 40
  groups:
    - {match: "*head.*", learning_rate_scale: 30}
metrics:
  - type: accuracy
  - type: f1
run:
  model_dir: .
  epochs: 10
  seed: 0
  threads: 0
  device: cpu
  log_steps: 4
  save_steps: 1000
  eval_steps: 4
  keep_checkpoints: 3
