# A transformer with four pre-norm blocks on the order task, which make_data.cc writes and explains.
# First run: cmake --build build --target make_data && build/bin/make_data out/data
model:
  blocks:
    encoder:
      arguments: {width: 256, heads: 4, hidden: 1024}
      layers:
        - {type: layer_norm, name: norm1}
        - {type: multi_head_attention, name: attention, heads: $heads}
        - {type: sum, name: attended, inputs: [input, attention]}
        - {type: layer_norm, name: norm2}
        - {type: linear, name: expand, units: $hidden}
        - gelu
        - {type: linear, name: contract, units: $width}
        - {type: sum, inputs: [attended, contract]}
  layers:
    - {type: embedding, name: token_table, rows: 8000, units: 256}
    - {type: position_embedding, name: positions, max_length: 128}
    - {type: encoder, name: blocks, repeat: 4}
    - {type: reduce_mean, axes: [1]}
    - {type: linear, name: head, units: 10}

data: {train: ../../out/data/order.safetensors, validation: 0.05, batch_size: 16}
optimizer:
  type: adamw
  learning_rate: {type: warmup, steps: 30, rate: {type: linear, rate: 0.001}}
  clip_norm: 1
run: {model_dir: out/transformer, max_steps: 400, seed: 1, log_steps: 50, eval_steps: 200}
