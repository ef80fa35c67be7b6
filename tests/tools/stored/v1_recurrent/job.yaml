model:
  layers:
    - {type: lstm, units: 3, bidirectional: true}
    - {type: gru, units: 4, state_first: true}
    - {type: linear, units: 3}
data: {train: {x: x.npy, label: y.npy}, batch_size: 4}
optimizer: {type: momentum, learning_rate: 0.1}
run: {model_dir: run, max_steps: 6, seed: 1}
