# The mobilenet_v1 workload. training.py makes the data and passes its path.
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
    body:
      layers:
        - {type: separable, name: "0", channels: 64}
        - {type: separable, name: "1", channels: 128, stride: 2}
        - {type: separable, name: "2", channels: 128}
        - {type: separable, name: "3", channels: 256, stride: 2}
        - {type: separable, name: "4", channels: 256}
        - {type: separable, name: "5", channels: 512, stride: 2}
        - {type: separable, name: "6", channels: 512}
        - {type: separable, name: "7", channels: 512}
        - {type: separable, name: "8", channels: 512}
        - {type: separable, name: "9", channels: 512}
        - {type: separable, name: "10", channels: 512}
        - {type: separable, name: "11", channels: 1024, stride: 2}
        - {type: separable, name: "12", channels: 1024}
  layers:
    - {type: conv2d, name: stem, channels: 32, kernel: 3, stride: 2, padding: 1, bias: false}
    - {type: batch_norm, name: stem_bn}
    - relu
    - {type: body, name: blocks}
    - global_avg_pool
    - {type: linear, name: head, units: 1000}
data: {train: mobilenet_v1.safetensors, label: label, batch_size: 16, shuffle: false}
loss: softmax_cross_entropy
optimizer: {type: momentum, learning_rate: 0.01, momentum: 0.9}
