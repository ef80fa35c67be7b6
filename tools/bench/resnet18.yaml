# The resnet18 workload. training.py makes the data and passes its path.
model:
  blocks:
    basic:
      arguments: {channels: required}
      layers:
        - {type: conv2d, name: conv1, channels: $channels, kernel: 3, padding: 1, bias: false}
        - {type: batch_norm, name: bn1}
        - relu
        - {type: conv2d, name: conv2, channels: $channels, kernel: 3, padding: 1, bias: false}
        - {type: batch_norm, name: bn2}
        - {type: sum, inputs: [bn2, input]}
        - relu
    shortcut:
      arguments: {channels: required}
      layers:
        - {type: conv2d, name: "0", channels: $channels, kernel: 1, stride: 2, bias: false}
        - {type: batch_norm, name: "1"}
    halving:
      arguments: {channels: required}
      layers:
        - {type: conv2d, name: conv1, channels: $channels, kernel: 3, stride: 2, padding: 1,
           bias: false}
        - {type: batch_norm, name: bn1}
        - relu
        - {type: conv2d, name: conv2, channels: $channels, kernel: 3, padding: 1, bias: false}
        - {type: batch_norm, name: bn2}
        - {type: shortcut, name: downsample, input: input, channels: $channels}
        - {type: sum, inputs: [bn2, downsample]}
        - relu
    stage:
      arguments: {channels: required}
      layers:
        - {type: halving, name: "0", channels: $channels}
        - {type: basic, name: "1", channels: $channels}
  layers:
    - {type: conv2d, name: conv1, channels: 64, kernel: 7, stride: 2, padding: 3, bias: false}
    - {type: batch_norm, name: bn1}
    - relu
    - {type: max_pool2d, kernel: 3, stride: 2, padding: 1}
    - {type: basic, name: layer1, channels: 64, repeat: 2}
    - {type: stage, name: layer2, channels: 128}
    - {type: stage, name: layer3, channels: 256}
    - {type: stage, name: layer4, channels: 512}
    - global_avg_pool
    - {type: linear, name: fc, units: 1000}
data: {train: resnet18.safetensors, label: label, batch_size: 16, shuffle: false}
loss: softmax_cross_entropy
optimizer: {type: momentum, learning_rate: 0.01, momentum: 0.9}
