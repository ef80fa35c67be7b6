# LeNet on Fashion-MNIST, from Debian's package dataset-fashion-mnist.
model:
  layers:
    - {type: reshape, shape: [1, 28, 28]}
    - {type: scale, factor: 0.00392156862745098}  # 1 / 255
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

data:
  train:
    image: /usr/share/datasets/fashion-mnist/train-images-idx3-ubyte.gz
    label: /usr/share/datasets/fashion-mnist/train-labels-idx1-ubyte.gz
  # The best model is picked on these rows of the training set; only `scull eval` sees the test set.
  validation: 0.1
  eval:
    image: /usr/share/datasets/fashion-mnist/t10k-images-idx3-ubyte.gz
    label: /usr/share/datasets/fashion-mnist/t10k-labels-idx1-ubyte.gz
  label: label
  batch_size: 64

loss: softmax_cross_entropy
optimizer:
  type: adamw
  learning_rate: {type: cosine, rate: 0.004}
  weight_decay: 0.05
metrics: [accuracy]

run: {model_dir: out, epochs: 12, seed: 1, log_steps: 500}

export:
  best: {metric: accuracy}
