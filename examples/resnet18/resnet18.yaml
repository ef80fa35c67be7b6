# ResNet-18 on Fashion-MNIST. For 28x28 images the stem is a 3x3 convolution of stride 2 with no
# pooling, so the four stages work at 14, 7, 4 and 2 pixels.
model:
  blocks:
    conv_bn:
      arguments: {channels: required, kernel: 3, stride: 1, padding: 1}
      layers:
        - {type: conv2d, name: conv, channels: $channels, kernel: $kernel, stride: $stride,
           padding: $padding, bias: false}
        - {type: batch_norm, name: bn}
    basic:
      arguments: {channels: required}
      layers:
        - {type: conv_bn, name: a, channels: $channels}
        - relu
        - {type: conv_bn, name: b, channels: $channels}
        - {type: sum, inputs: [b, input]}
        - relu
    halving:
      arguments: {channels: required}
      layers:
        - {type: conv_bn, name: a, channels: $channels, stride: 2}
        - relu
        - {type: conv_bn, name: b, channels: $channels}
        - {type: conv_bn, name: skip, input: input, channels: $channels, kernel: 1, stride: 2,
           padding: 0}
        - {type: sum, inputs: [b, skip]}
        - relu
    stage:
      arguments: {channels: required}
      layers:
        - {type: halving, name: "0", channels: $channels}
        - {type: basic, name: "1", channels: $channels}
  layers:
    - {type: reshape, shape: [1, 28, 28]}
    - {type: scale, factor: 0.00392156862745098}  # 1 / 255
    - {type: conv_bn, name: stem, channels: 64, stride: 2}
    - relu
    - {type: basic, name: layer1, channels: 64, repeat: 2}
    - {type: stage, name: layer2, channels: 128}
    - {type: stage, name: layer3, channels: 256}
    - {type: stage, name: layer4, channels: 512}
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
  type: nag
  learning_rate: {type: warmup, steps: 50, rate: {type: linear, rate: 0.03}}
  weight_decay: 0.0005
  groups:
    - {match: "*.bn.*", weight_decay: 0}

run: {epochs: 1, seed: 1, eval_steps: 300}
export:
  best: {metric: accuracy}
