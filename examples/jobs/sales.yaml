# Next week's sales of each shop, from the synthetic table that make_data.cc writes. The offers are
# planned, so the table ends with a week of rows that have only those.
data: {train: ../../out/data/sales.csv, label: units, forecast: {horizon: 7, known: [offer]}}
run: {model_dir: out/sales}
