model:
  layers:
    - {type: conv2d, channels: 3, kernel: 3, bias: false}
    - batch_norm
    - relu
    - {type: max_pool2d, kernel: 2}
    - flatten
    - {type: dropout, rate: 0.25}
    - {type: linear, units: 3}
data: {train: {x: x.npy, label: y.npy}, batch_size: 4}
optimizer: {type: adamw, learning_rate: {type: cosine, rate: 0.05, total_steps: 12}}
run: {model_dir: run, max_steps: 6, seed: 1}
