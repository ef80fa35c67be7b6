# An ImageNet ResNet-18 learns Fashion-MNIST. `./dev pretrained resnet18` makes the file and runs this.
model:
  import: resnet18.onnx
  # From grey 28x28 bytes to the normalised colour images that the model knows.
  stem:
    - {type: reshape, shape: [1, 28, 28]}
    - {type: scale, factor: 0.0173}  # 1 / 255 / 0.226
    - {type: fixed_bias, bias: -1.99}  # -0.449 / 0.226
    - {type: resize, size: 64, mode: bilinear}
    - {type: tile, repeats: [3, 1, 1]}
  head: {classes: auto}

data:
  train:
    image: /usr/share/datasets/fashion-mnist/train-images-idx3-ubyte.gz
    label: /usr/share/datasets/fashion-mnist/train-labels-idx1-ubyte.gz
  eval:
    image: /usr/share/datasets/fashion-mnist/t10k-images-idx3-ubyte.gz
    label: /usr/share/datasets/fashion-mnist/t10k-labels-idx1-ubyte.gz
  batch_size: 64

optimizer: {type: adamw, learning_rate: {type: one_cycle, rate: 0.002, pct_start: 0.1}}
run: {epochs: 1, seed: 1, eval_steps: 0, save_steps: 0}
