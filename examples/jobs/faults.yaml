# Several labels a row: a pump's faults are listed in one cell, such as "leak;wear", or it has none.
# The rows are the synthetic ones that make_data.cc writes.
data: {train: ../../out/data/pumps.csv, label: faults}
run: {model_dir: out/faults}
