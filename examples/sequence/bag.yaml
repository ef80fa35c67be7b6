# The control for the order task: a bag of tokens, which can do no better than chance.
# First run: cmake --build build --target make_data && build/bin/make_data out/data
model:
  layers:
    - {type: embedding_bag, name: token_table, rows: 8000, units: 32, sparse: true}
    - {type: linear, name: hidden, units: 64}
    - relu
    - {type: linear, name: head, units: 10}

data: {train: ../../out/data/order.safetensors, validation: 0.05, batch_size: 16}
optimizer: {type: adam, learning_rate: {type: cosine, rate: 0.01}}
run: {model_dir: out/bag, max_steps: 1500, seed: 1, log_steps: 250, eval_steps: 500}
