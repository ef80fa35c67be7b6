# Several targets: a wing's lift and drag, from the synthetic runs that make_data.cc writes.
data: {train: ../../out/data/runs.csv, label: [lift, drag]}
run: {model_dir: out/runs}
