# The mlp workload. training.py makes the data and passes its path.
model:
  layers:
    - {type: linear, name: fc1, units: 256}
    - relu
    - {type: linear, name: fc2, units: 128}
    - relu
    - {type: linear, name: head, units: 10}
data: {train: mlp.safetensors, label: label, batch_size: 64, shuffle: false}
loss: softmax_cross_entropy
optimizer: {type: momentum, learning_rate: 0.01, momentum: 0.9}
