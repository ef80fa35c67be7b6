model: {import: mlp.onnx, head: {classes: auto}}
data: {train: rows.csv, label: kind, batch_size: 16}
loss: {type: softmax_cross_entropy, class_weights: balanced}
