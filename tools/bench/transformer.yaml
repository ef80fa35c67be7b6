# The transformer workload. training.py makes the data and passes its path.
model:
  blocks:
    encoder:
      layers:
        - {type: layer_norm, name: norm1}
        - {type: multi_head_attention, name: self_attn, heads: 4}
        - {type: sum, name: attended, inputs: [input, self_attn]}
        - {type: layer_norm, name: norm2}
        - {type: linear, name: linear1, units: 1024}
        - gelu
        - {type: linear, name: linear2, units: 256}
        - {type: sum, inputs: [attended, linear2]}
  layers:
    - {type: embedding, name: tokens, rows: 8000, units: 256}
    - {type: position_embedding, name: positions, max_length: 128}
    - {type: encoder, name: blocks, repeat: 4}
    - {type: reduce_mean, axes: [1]}
    - {type: linear, name: head, units: 10}
data: {train: transformer.safetensors, label: label, batch_size: 16, shuffle: false}
loss: softmax_cross_entropy
optimizer: {type: momentum, learning_rate: 0.01, momentum: 0.9}
