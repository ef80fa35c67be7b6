model: {program: program}
data: {train: {x: x.npy, label: y.npy}, batch_size: 4}
optimizer: {type: momentum, learning_rate: 0.1}
run: {model_dir: run, max_steps: 6, seed: 1}
loss: softmax_cross_entropy
