# A sentence encoder learns a word's category from its definition. `./dev pretrained minilm` fetches
# the model, tokenises the data and runs this.
model:
  import: minilm.onnx
  freeze: ["embeddings.*"]
  head: {from: last_hidden_state, pool: masked_mean, classes: auto}

# Each holds input_ids, attention_mask, token_type_ids and label.
data: {train: train.safetensors, eval: test.safetensors, batch_size: 32}

optimizer:
  type: adamw
  learning_rate: {type: one_cycle, rate: 0.0001, pct_start: 0.1}
  groups: [{match: "head.*", learning_rate_scale: 30}]
run: {epochs: 1, seed: 1, log_steps: 50, eval_steps: 0, save_steps: 0}
