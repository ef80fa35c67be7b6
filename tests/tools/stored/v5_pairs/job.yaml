model:
  layers: [{type: linear, units: 2}]
data:
  train: rows.csv
  validation: 0.2
  batch_size: 3
  text: {column: [first, second], vocab: tokenizer.json, max_length: 16, group_by_length: true}
optimizer: {type: momentum, learning_rate: 0.1}
run: {model_dir: run, max_steps: 6, seed: 1}
