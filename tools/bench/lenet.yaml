# The lenet workload. training.py makes the data and passes its path.
model:
  layers:
    - {type: conv2d, name: conv1, channels: 6, kernel: 5, padding: 2}
    - relu
    - {type: max_pool2d, kernel: 2}
    - {type: conv2d, name: conv2, channels: 16, kernel: 5}
    - relu
    - {type: max_pool2d, kernel: 2}
    - flatten
    - {type: linear, name: fc1, units: 120}
    - relu
    - {type: linear, name: fc2, units: 84}
    - relu
    - {type: linear, name: head, units: 10}
data: {train: lenet.safetensors, label: label, batch_size: 64, shuffle: false}
loss: softmax_cross_entropy
optimizer: {type: momentum, learning_rate: 0.01, momentum: 0.9}
