data: {train: rows.csv, label: returned, validation: 0.25}
export: {best: {metric: loss}}
