# The config as resolved. Scull rewrites it at each run.
data:
  train: /jobs/stopped_table/rows.csv
  label: returned
  validation: 0.25
  batch_size: 32
  shuffle: true
  columns:
    amount: number
    day: date
    region: category
    review: text
    weight: number
    returned: category
export:
  best:
    metric: loss
    patience: 0
model:
  layers:
    - {type: linear, name: hidden1, units: 128, input: features}
    - {type: relu, name: relu_1}
    - {type: dropout, rate: 0.1, name: dropout_1}
    - {type: linear, name: hidden2, units: 64}
    - {type: relu, name: relu_2}
    - {type: linear, name: head, units: 2}
loss:
  type: softmax_cross_entropy
optimizer:
  type: adam
metrics:
  - type: accuracy
  - type: f1
  - type: roc_auc
  - type: pr_auc
run:
  model_dir: .
  epochs: 200
  seed: 0
  threads: 0
  device: cpu
  log_steps: 3
  save_steps: 1000
  eval_steps: 3
  keep_checkpoints: 3
