# An LSTM on the order task, which make_data.cc writes and explains.
# First run: cmake --build build --target make_data && build/bin/make_data out/data
model:
  layers:
    - {type: embedding, name: token_table, rows: 8000, units: 32, sparse: true,
       weight_init: {type: normal, stddev: 0.1}}
    - {type: lstm, name: lstm, units: 64}
    - {type: linear, name: head, units: 10, input: "lstm:1"}  # The last state.

data: {train: ../../out/data/order.safetensors, validation: 0.05, batch_size: 32}
optimizer: {type: adam, learning_rate: {type: cosine, rate: 0.01}, clip_norm: 1}
run: {model_dir: out/lstm, max_steps: 1500, seed: 1, log_steps: 250, eval_steps: 500}
