"""Check `glorot.inspect` on published models, intact and with one layer broken, and time it.

    pip install timm transformers
    python -m benchmarks.inspection_pretrained [--time]

The models are downloaded from Hugging Face. The images are crops of scikit-learn's photographs.
"""

import argparse
import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import timm
import torch
import transformers
from sklearn.datasets import load_sample_images
from torch import Tensor, nn

import glorot
from benchmarks.timing import print_header, print_row, time_side_by_side

SENTENCES = [
    "The film was a delight from start to finish.",
    "I would not watch it again, even if you paid me.",
    "Gradients vanish when each layer shrinks the signal a little.",
    "She walked to the station and waited for the last train home.",
    "Prices rose sharply in March.",
    "What a waste of two hours!",
    "The committee will publish its report next week, a spokesman said.",
    "Add the flour and stir until smooth.",
]
# The expected kind of finding, and how the layer's weight is changed to cause it.
FAULTS = {
    "vanishing_activations": lambda weight: weight * 1e-4,
    "exploding_activations": lambda weight: weight * 1e3,
    "identical_units": lambda weight: torch.full_like(weight, 0.02),
    "non_finite": lambda weight: weight * math.nan,
}


class Workload(NamedTuple):
    name: str
    model: nn.Module
    inputs: Any
    labels: Tensor
    broken_module_name: str


def load_images(count: int) -> Tensor:
    photographs = np.stack(load_sample_images().images)
    crops = [photographs[i % 2, 20 * i :, 50 * i :][:224, :224] for i in range(count)]
    images = torch.tensor(np.stack(crops)) / 255
    standardized = (images - torch.tensor([0.485, 0.456, 0.406])) / torch.tensor(
        [0.229, 0.224, 0.225]
    )
    return standardized.permute(0, 3, 1, 2).contiguous()


def tokenize_sentences(model_name: str) -> Any:
    tokenizer = transformers.AutoTokenizer.from_pretrained(model_name)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    return tokenizer(SENTENCES, padding=True, return_tensors="pt")


def load_workloads() -> Iterator[Workload]:
    for state in ("fresh", "pretrained"):
        model = timm.create_model("resnet18.a1_in1k", pretrained=state == "pretrained")
        name = f"resnet18.a1_in1k, {state}"
        yield Workload(name, model, load_images(4), torch.arange(4), "layer2.1.conv1")

    name = "distilbert/distilbert-base-uncased"
    model = transformers.AutoModelForSequenceClassification.from_pretrained(name)
    module_name = "distilbert.transformer.layer.3.ffn.lin1"
    yield Workload(name, model, tokenize_sentences(name), torch.arange(8) % 2, module_name)

    name = "distilbert/distilgpt2"
    model, tokens = (
        transformers.AutoModelForCausalLM.from_pretrained(name),
        tokenize_sentences(name),
    )
    labels = tokens["input_ids"].masked_fill(tokens["attention_mask"] == 0, -100)
    yield Workload(name, model, tokens, labels, "transformer.h.3.mlp.c_fc")


def count_located_faults(workload: Workload) -> int:
    """Return for how many FAULTS the first finding has the right kind and module."""
    weight = workload.model.get_parameter(f"{workload.broken_module_name}.weight")
    original, count = weight.data, 0
    for kind, apply_fault in FAULTS.items():
        weight.data = apply_fault(original)
        findings = glorot.inspect(workload.model, workload.inputs, workload.labels).findings
        count += [(x.kind, x.name) for x in findings[:1]] == [(kind, workload.broken_module_name)]
    weight.data = original
    return count


def time_workload(workload: Workload) -> tuple[float, float]:
    """Return the median times of a forward and backward pass, and of `glorot.inspect`."""
    _, model, inputs, labels, _ = workload

    def run_pass() -> None:
        model.zero_grad()
        if isinstance(inputs, Mapping):
            model(**inputs, labels=labels).loss.backward()
        else:
            nn.functional.cross_entropy(model(inputs), labels).backward()

    calls = {"pass": run_pass, "inspect": lambda: glorot.inspect(model, inputs, labels)}
    seconds = time_side_by_side(calls)
    return seconds["pass"], seconds["inspect"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--time", action="store_true", help="measure times instead of findings")
    is_timing = parser.parse_args().time
    torch.manual_seed(0)
    columns = ["One pass", "inspect", "Ratio"] if is_timing else ["Findings", "Faults located"]
    print_header(["Model", *columns])
    for workload in load_workloads():
        if is_timing:
            pass_time, inspect_time = time_workload(workload)
            cells = [
                f"{pass_time:.2f} s",
                f"{inspect_time:.2f} s",
                f"{inspect_time / pass_time:.1f}×",
            ]
        else:
            findings = glorot.inspect(workload.model, workload.inputs, workload.labels).findings
            cells = [str(len(findings)), f"{count_located_faults(workload)} of {len(FAULTS)}"]
        print_row([workload.name, *cells])


if __name__ == "__main__":
    main()
