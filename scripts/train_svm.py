"""Train the paper's RBF SVM baseline on the fixed Shapeset, and write results/paper/svm.json.

It needs the `svm` extra and about 10 GB of memory. docs/reproduction.md explains the method.
"""

import json
from itertools import combinations, product
from pathlib import Path

import numpy as np
import sklearn
from sklearn.svm import SVC
from tqdm import tqdm

from glorot.analysis.svm import SVM_DATASET, SVM_FILE
from glorot.data.sources import load_dataset
from glorot.training.provenance import describe_hardware, get_commit
from glorot.utils.files import write_atomically

OUTPUT_DIRECTORY = Path(__file__).resolve().parents[1] / "results/paper"
GAMMAS, PENALTIES = (0.001, 0.003, 0.01, 0.03), (1, 10, 100)
SEARCH_EXAMPLE_COUNT = 10_000
BLOCK_ROW_COUNT = 2000  # kernel rows computed at a time, in float32


def compute_kernel(left, right, gamma):
    """Return the RBF kernel matrix in float64, which libsvm would otherwise copy it to."""
    kernel, right_norms = np.empty((len(left), len(right))), np.square(right).sum(axis=1)
    for start in range(0, len(left), BLOCK_ROW_COUNT):
        rows = left[start : start + BLOCK_ROW_COUNT]
        # scikit-learn's rbf_kernel would do this product in float64, at half the speed.
        block = (2 * gamma * rows) @ right.T
        block -= gamma * right_norms
        block -= gamma * np.square(rows).sum(axis=1, keepdims=True)
        kernel[start : start + len(rows)] = np.exp(block, out=block)
    return kernel


def predict_classes(inputs, labels, queries, gamma, penalty):
    """Train one SVM per pair of classes, and return the majority vote for each query.

    This is what `SVC(kernel="rbf")` computes, but matrix products give the kernel much faster.
    """
    votes = np.zeros((len(queries), labels.max() + 1), int)
    for pair in tqdm(list(combinations(np.unique(labels), 2)), leave=False, disable=None):
        is_in_pair = np.isin(labels, pair)
        x = inputs[is_in_pair]
        svm = SVC(C=penalty, kernel="precomputed").fit(
            compute_kernel(x, x, gamma), labels[is_in_pair]
        )
        decisions = compute_kernel(queries, x[svm.support_], gamma) @ svm.dual_coef_[0]
        is_second = decisions + svm.intercept_[0] > 0
        votes[np.arange(len(queries)), svm.classes_[is_second.astype(int)]] += 1
    return votes.argmax(axis=1)


def compute_error(predictions, labels):
    return round(100 * float(np.mean(predictions != labels)), 4)


def main():
    commit, dataset = get_commit(), load_dataset(SVM_DATASET)
    (inputs, labels), (valid_inputs, valid_labels), (test_inputs, test_labels) = (
        (dataset.encoding.encode_inputs(examples), labels)
        for examples, labels in (
            dataset.stream(0, "train", 0, SVM_DATASET.examples),
            dataset.valid,
            dataset.test,
        )
    )
    subset, search = (inputs[:SEARCH_EXAMPLE_COUNT], labels[:SEARCH_EXAMPLE_COUNT]), []
    for gamma, penalty in product(GAMMAS, PENALTIES):
        error = compute_error(predict_classes(*subset, valid_inputs, gamma, penalty), valid_labels)
        search.append({"gamma": gamma, "C": penalty, "valid_error": error})
        print(search[-1], flush=True)

    best = min(search, key=lambda row: row["valid_error"])
    queries = np.concatenate([valid_inputs, test_inputs])
    predictions = predict_classes(inputs, labels, queries, best["gamma"], best["C"])
    result = best | {
        "valid_error": compute_error(predictions[: len(valid_labels)], valid_labels),
        "test_error": compute_error(predictions[len(valid_labels) :], test_labels),
        "test_examples": len(test_labels),
        "search_examples": SEARCH_EXAMPLE_COUNT,
        "search": search,
        "scikit-learn": sklearn.__version__,
        "hardware": describe_hardware(),
        "commit": commit,
    }
    write_atomically(OUTPUT_DIRECTORY / SVM_FILE, f"{json.dumps(result, indent=1)}\n".encode())
    print(f"Test error: {result['test_error']:.2f}%")


if __name__ == "__main__":
    main()
