# One day's run. examples/daily.sh trains each day's from the day before's.
data:
  train: logs/day1.csv
  valid: logs/valid.csv
  label: clicked
  categorical: [user, item, hour]
  numeric: [views, price]
  numeric_transform: log1p
model: {type: deepfm, embedding_dim: 8, hidden: [32]}
optimizer: {type: adagrad, lr: 0.05, initial_accumulator: 0.001}
train: {batch: 500}
