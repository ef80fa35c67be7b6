# Churn from a spreadsheet. For a synthetic one, run:
#   cmake --build build --target make_data && build/bin/make_data out/data
data: {train: ../../out/data/churn.csv, label: Churn, positive: "Yes", keep: [customer_id], validation: 0.2}
loss: {type: softmax_cross_entropy, class_weights: balanced}
export: {best: {metric: pr_auc}}
run: {model_dir: out/churn}
