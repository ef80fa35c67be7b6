# A click model in the style of DLRM, on the synthetic clicks that make_data.cc writes: an embedding
# for each id and a small network for the numbers, joined by their pairwise dot products.
# First run: cmake --build build --target make_data && build/bin/make_data out/data
model:
  blocks:
    table:
      arguments: {rows: required}
      layers:
        - {type: embedding, name: ids, rows: $rows, units: 8, sparse: true,
           weight_init: {type: normal, stddev: 0.1}}
  layers:
    - {type: table, name: users, input: user, rows: 2000}
    - {type: table, name: items, input: item, rows: 1000}
    - {type: linear, name: bottom, input: context, units: 8}
    - {type: tanh, name: numbers}
    - {type: dot_interaction, name: pairs, inputs: [users, items, numbers]}
    - {type: concat, inputs: [numbers, pairs]}
    - {type: linear, name: top, units: 32}
    - relu
    - {type: linear, name: head, units: 2}

data: {train: ../../out/data/clicks.safetensors, validation: 0.05, batch_size: 256}
optimizer:
  type: adam
  learning_rate: {type: cosine, rate: 0.003}
  groups:
    - {match: "*.ids.weight", optimizer: {type: adagrad, learning_rate: 0.1}}
run: {epochs: 4, seed: 1, log_steps: 500}
export:
  best: {metric: loss}
