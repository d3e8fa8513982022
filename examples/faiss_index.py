"""Builds a faiss index of a two_tower run's items, and finds the best ones for some queries.

    python faiss_index.py RUN ITEMS QUERIES --id item --top 10 --save items.faiss

ITEMS has a row for each item, with the item tower's columns, and QUERIES has the query tower's.
The program is SHEAF_PROGRAM, or else the `sheaf` on the PATH.
"""

import argparse
import csv
import os
import subprocess
import sys

import faiss
import numpy as np


def predict(run: str, data: str, *flags: str) -> list[list[str]]:
    """The rows that `sheaf predict` prints, without their header."""
    command = [os.environ.get("SHEAF_PROGRAM", "sheaf"), "predict", run, data, *flags]
    printed = subprocess.run(command, stdout=subprocess.PIPE, encoding="utf-8", check=True).stdout
    return list(csv.reader(printed.splitlines(keepends=True)))[1:]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for operand in ("run", "items", "queries"):
        parser.add_argument(operand)
    parser.add_argument("--id", default="item", help="the column of ITEMS that names an item")
    parser.add_argument("--top", type=int, default=10, help="how many to find for each query")
    parser.add_argument("--save", help="where to write the index, whose rows are those of ITEMS")
    given = parser.parse_args()

    items = predict(given.run, given.items, "--tower", "item", "--keep", given.id)
    vectors = np.array([row[1:] for row in items], np.float32)
    # The vectors have length 1, so their inner product is the cosine that the model learned.
    index = faiss.IndexFlatIP(vectors.shape[1])
    index.add(vectors)
    if given.save:
        faiss.write_index(index, given.save)

    queries = np.array(predict(given.run, given.queries, "--tower", "query"), np.float32)
    _, found = index.search(queries, min(given.top, len(items)))
    csv.writer(sys.stdout).writerows([items[place][0] for place in best] for best in found)


if __name__ == "__main__":
    main()
