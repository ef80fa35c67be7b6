# MobileNet-v1 at width 1.0 on Fashion-MNIST. For 28x28 images the stem has stride 1, so the network
# works at 28, 14, 7, 4 and 2 pixels.
model:
  blocks:
    separable:
      arguments: {channels: required, stride: 1}
      layers:
        - {type: depthwise_conv2d, name: depthwise, kernel: 3, stride: $stride, padding: 1,
           bias: false}
        - {type: batch_norm, name: depthwise_bn}
        - relu
        - {type: conv2d, name: pointwise, channels: $channels, kernel: 1, bias: false}
        - {type: batch_norm, name: pointwise_bn}
        - relu
  layers:
    - {type: reshape, shape: [1, 28, 28]}
    - {type: scale, factor: 0.00392156862745098}  # 1 / 255
    - {type: conv2d, name: stem, channels: 32, kernel: 3, padding: 1, bias: false}
    - {type: batch_norm, name: stem_bn}
    - relu
    - {type: separable, channels: 64}
    - {type: separable, channels: 128, stride: 2}
    - {type: separable, channels: 128}
    - {type: separable, channels: 256, stride: 2}
    - {type: separable, channels: 256}
    - {type: separable, channels: 512, stride: 2}
    - {type: separable, channels: 512, repeat: 5}
    - {type: separable, channels: 1024, stride: 2}
    - {type: separable, channels: 1024}
    - global_avg_pool
    - {type: linear, name: fc, units: 10}

data:
  train:
    image: /usr/share/datasets/fashion-mnist/train-images-idx3-ubyte.gz
    label: /usr/share/datasets/fashion-mnist/train-labels-idx1-ubyte.gz
  validation: 0.02
  eval:
    image: /usr/share/datasets/fashion-mnist/t10k-images-idx3-ubyte.gz
    label: /usr/share/datasets/fashion-mnist/t10k-labels-idx1-ubyte.gz
  batch_size: 64

optimizer:
  type: adamw
  learning_rate: {type: warmup, steps: 50, rate: {type: linear, rate: 0.002}}
  weight_decay: 0.05
  groups:
    - {match: "*_bn.*", weight_decay: 0}

run: {epochs: 2, seed: 1, eval_steps: 300}
export:
  best: {metric: accuracy}
