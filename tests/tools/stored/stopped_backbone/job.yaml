model: {import: backbone.onnx, head: {classes: auto}}
data: {train: images, validation: 0.25, batch_size: 4}
