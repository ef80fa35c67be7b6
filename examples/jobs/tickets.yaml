# A pretrained encoder on labelled sentences. `./dev interop tickets` runs it.
model: {import: minilm.onnx, head: {from: last_hidden_state, pool: masked_mean, classes: auto}}
data: {train: tickets.csv, label: topic, text: {column: body, vocab: vocab.txt, max_length: 128}}
run: {model_dir: out/tickets}
