# The config as resolved. Scull rewrites it at each run.
model:
  import: /jobs/stopped_backbone/backbone.onnx
  head:
    classes: 2
    from: d
data:
  train: /jobs/stopped_backbone/images
  validation: 0.25
  batch_size: 4
  label: label
  shuffle: true
loss:
  type: softmax_cross_entropy
optimizer:
  type: adamw
  learning_rate:
    type: one_cycle
    rate: 0.0001
    pct_start: 0.1
    total_steps: 30
  groups:
    - {match: "*head.*", learning_rate_scale: 30}
metrics:
  - type: accuracy
  - type: f1
  - type: roc_auc
  - type: pr_auc
run:
  model_dir: .
  epochs: 10
  seed: 0
  threads: 0
  device: cpu
  log_steps: 3
  save_steps: 1000
  eval_steps: 3
  keep_checkpoints: 3
