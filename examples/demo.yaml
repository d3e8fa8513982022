# DeepFM on a generated click log. `make demo` writes the log and trains on it.
data:
  train: generated_clicks.csv
  valid_fraction: 0.1
  label: clicked
  categorical: [user, item, site, hour]
  multi_hot: {tags: "|"}
  numeric: [views, price]
  numeric_transform: log1p
model: {type: deepfm, embedding_dim: 8, hidden: [64, 32]}
loss: bce
optimizer: {type: adagrad, lr: 0.05, initial_accumulator: 0.001}
train: {batch: 512, epochs: 2}
