"""Compare `glorot.inspect`'s findings with whether each model trains.

    python -m benchmarks.inspection           # against the recorded accuracies
    python -m benchmarks.inspection --train   # train every model again first

The data is scikit-learn's copy of the UCI handwritten digits (Alpaydin and Kaynak, 1998).
"""

import argparse
import zlib
from functools import cache
from pathlib import Path

import pandas as pd
import torch
from sklearn.datasets import load_digits
from torch import Tensor, nn

import glorot
from benchmarks.inspection_cases import Case, split_cases

ACCURACY_PATH = Path(__file__).with_name("inspection_accuracies.csv")
LEARNING_RATES = (0.03, 0.1, 0.01, 0.001)  # of SGD with momentum 0.9; the best one counts
UPDATE_COUNT, EVALUATION_INTERVAL, BATCH_SIZE = 400, 50, 32
MIN_ACCURACY = 0.85  # on the training set: the question is optimization, not generalization
PROBE_EXAMPLE_COUNT = 128


@cache
def load_examples() -> tuple[Tensor, Tensor]:
    """Return standardized images of shape [examples, 1, 8, 8], and their labels."""
    digits = load_digits()
    images = torch.tensor(digits.images, dtype=torch.float32)[:, None]
    return (images - images.mean()) / images.std(), torch.tensor(digits.target)


def build_case(case: Case) -> tuple[nn.Module, Tensor, Tensor]:
    """Return the case's model, seeded by its name, with its inputs and labels."""
    torch.manual_seed(zlib.crc32(case.name.encode()))
    images, labels = load_examples()
    return case.build_model(), case.input_factor * images, labels


def measure_accuracy(case: Case) -> float:
    """Return the best training accuracy, stopping as soon as it reaches MIN_ACCURACY."""
    best_accuracy = 0.0
    for learning_rate in LEARNING_RATES:
        model, images, labels = build_case(case)
        optimizer = torch.optim.SGD(model.parameters(), learning_rate, momentum=0.9)
        for update in range(1, UPDATE_COUNT + 1):
            batch = torch.randint(len(images), (BATCH_SIZE,))
            loss = nn.functional.cross_entropy(model.train()(images[batch]), labels[batch])
            if not loss.isfinite():
                break
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            if update % EVALUATION_INTERVAL == 0:
                with torch.no_grad():
                    accuracy = (model.eval()(images).argmax(dim=1) == labels).float().mean().item()
                best_accuracy = max(best_accuracy, accuracy)
                if best_accuracy >= MIN_ACCURACY:
                    return best_accuracy
    return best_accuracy


def diagnose_cases(cases: list[Case]) -> pd.DataFrame:
    """Return each case's recorded accuracy, its label `trains`, and its kinds of finding."""
    rows = []
    for case in cases:
        model, images, labels = build_case(case)
        probe = images[:PROBE_EXAMPLE_COUNT], labels[:PROBE_EXAMPLE_COUNT]
        findings = glorot.inspect(model, *probe, jacobians=False).findings
        rows.append({"name": case.name, "findings": " ".join(x.kind for x in findings)})
    table = pd.DataFrame(rows).merge(pd.read_csv(ACCURACY_PATH), on="name", validate="1:1")
    return table.assign(trains=table["accuracy"] >= MIN_ACCURACY)


def format_summary(split: str, table: pd.DataFrame) -> str:
    """Return the split's row of the table in docs/inspect.md."""
    is_flagged, trains = table["findings"] != "", table["trains"]
    false_alarms = f"{(is_flagged & trains).sum()} of {trains.sum()}"
    return f"| {split} | {false_alarms} | {(is_flagged & ~trains).sum()} of {(~trains).sum()} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--train", action="store_true", help=f"rewrite {ACCURACY_PATH.name}")
    torch.set_num_threads(1)
    splits = split_cases()
    if parser.parse_args().train:
        rows = [(case.name, measure_accuracy(case)) for cases in splits.values() for case in cases]
        accuracies = pd.DataFrame(rows, columns=["name", "accuracy"])
        accuracies.to_csv(ACCURACY_PATH, index=False, float_format="%.3f")
    tables = {split: diagnose_cases(cases) for split, cases in splits.items()}
    for split, table in tables.items():
        print(f"{split}\n{table.to_string(index=False)}\n")
    print("| Models | Train, but have a finding | Don't train, and have a finding |")
    print("\n".join(format_summary(split, table) for split, table in tables.items()))


if __name__ == "__main__":
    main()
