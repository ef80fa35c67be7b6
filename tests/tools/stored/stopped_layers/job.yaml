model:
  layers: [{type: linear, units: 8}, batch_norm, relu, {type: dropout, rate: 0.2}, {type: linear, units: 3}]
data: {train: {x: x.npy, label: y.npy}, validation: 0.2, batch_size: 8}
optimizer: {type: adamw, learning_rate: {type: cosine, rate: 0.02}}
run: {log_steps: 10, eval_steps: 10}
export: {best: {metric: accuracy}}
