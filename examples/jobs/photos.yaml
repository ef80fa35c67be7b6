# A pretrained network on a folder with a subfolder for each class. `./dev interop photos` runs it.
model: {import: resnet18.onnx, head: {classes: auto}}
data: {train: photos/, validation: 0.1, image: {size: 224, normalize: imagenet, augment: [crop, flip]}}
run: {model_dir: out/photos}
