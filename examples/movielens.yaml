# Biased matrix factorisation on the MovieLens ratings, collected by GroupLens.
#
# Get ml-latest-small.zip from grouplens.org/datasets/movielens, under the terms in its README, and
# unpack it into examples/data/. The larger sets have the same layout. Then:
#
#     build/sheaf train examples/movielens.yaml --workers 2 --servers 2 --out run
data:
  train: data/ml-latest-small/ratings.csv
  valid_fraction: 0.1
  label: rating
  categorical: [userId, movieId]
model: {type: fm, embedding_dim: 16}
loss: mse
optimizer:
  type: adagrad
  lr: 0.5
  sparse: {lr: 0.1, initial_accumulator: 0.001, weight_decay: 0.001}
train: {batch: 256, epochs: 8}
