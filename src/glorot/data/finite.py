"""Build a data set from files' contents: number the classes, split, and fit the encoding."""

from dataclasses import replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from glorot.config.dataset import DatasetConfig
from glorot.data.consistency import check_split_labels, check_split_scale
from glorot.data.encoding import Encoding, TableSchema, are_integer_literals
from glorot.data.examples import SPLITS, Dataset, Examples, RawDataset
from glorot.data.robust import Indices, RowSubset
from glorot.data.scaling import Scaling, fit_scaling, fit_version_1_scaling
from glorot.data.splits import (
    build_epoch_stream,
    compute_permutation,
    hold_out_splits,
    is_grouped_by_class,
)
from glorot.errors import UserError
from glorot.utils.messages import format_list


def build_finite_dataset(raw: RawDataset, config: DatasetConfig) -> Dataset:
    """Hold out the missing splits, and fit the encoding to the remaining training examples.

    Raises:
        UserError: There is one class, no input varies, or a split doesn't match the training split.
    """
    source, notes = config.path or config.name, list(raw.notes)
    classes, class_indices = _number_classes(raw.labels, source)
    missing_splits = [split for split in ("test", "valid") if split not in raw.labels]
    indices = hold_out_splits(class_indices["train"], missing_splits, source)
    train_indices = indices.pop("train")

    inputs, table = raw.inputs, None
    if not isinstance(inputs["train"], np.ndarray):
        from glorot.data.tables.features import encode_table, fit_table_schema  # imports pandas

        table, table_notes = fit_table_schema(inputs["train"], train_indices)
        notes += table_notes
        inputs = {
            split: encode_table(frame, table, f"The {split} split of {source}")
            for split, frame in inputs.items()
        }
    splits = {split: Examples(inputs[split], class_indices[split]) for split in inputs}
    pool = splits["train"]
    if pool.images.min() == pool.images.max():
        raise UserError(f"Every training input in {source} is {pool.images.min():g}.")
    if config.source_name == "files" and config.scaling != "none":
        _check_scales(splits, train_indices, table, source)
    scaling, scaling_description = _fit_input_scaling(splits, train_indices, raw, table, config)

    if "test" in splits and is_grouped_by_class(splits["test"].labels):
        # The layer statistics use the first test examples, which must be representative.
        order = compute_permutation(len(splits["test"].labels), 0)
        splits["test"] = splits["test"].select_rows(order)
        notes.append("the test examples were grouped by class, so they are shuffled")
    for split in missing_splits:
        splits[split] = pool.select_rows(indices[split])
        notes.append(f"no {split} split given, so 10% of each class is held out as one")
    if absent := [classes[i] for i in np.setdiff1d(np.arange(len(classes)), pool.labels)]:
        notes.append(f"no training example has the class {format_list(absent)}")
    counts = np.bincount(pool.labels)
    if missing_splits and (rare := [classes[i] for i in np.flatnonzero(np.isin(counts, (1, 2)))]):
        notes.append(f"classes with under 3 examples, none of them held out: {format_list(rare)}")

    shape, valid, test = pool.images.shape[1:], splits["valid"], splits["test"]
    encoding = Encoding(shape, classes, scaling, _get_label_type(raw, classes), table)
    if raw.white_level != 255:
        encoding = replace(encoding, white_level=raw.white_level)
    dimensions = f" ({'×'.join(map(str, shape))})" if len(shape) > 1 else ""
    lines = [
        f"{source}: {len(train_indices):,} training, {len(valid.labels):,} validation and "
        f"{len(test.labels):,} test examples",
        f"{encoding.size:,} inputs{dimensions}, {scaling_description}",
        f"{len(classes):,} classes, numbered from 0 in this order: {format_list(classes)}",
    ]
    stream = build_epoch_stream(pool, train_indices)
    return Dataset(stream, valid, test, encoding, "\n  ".join(lines + notes))


def _number_classes(
    labels: dict[str, NDArray[Any]], source: str
) -> tuple[tuple[str, ...], dict[str, NDArray[np.int64]]]:
    """Return the sorted class names of all splits, and each example's index into them."""
    labels = {
        split: values if values.dtype.kind == "U" else values.astype(np.int64)
        for split, values in labels.items()
    }
    for split in SPLITS[1:]:
        if split in labels:
            check_split_labels(labels["train"], labels[split], f"The {split} split of {source}")
    names = np.unique(np.concatenate(list(labels.values())))
    if len(names) < 2:
        raise UserError(f"{source} has one class only ({names[0]}); expected two or more.")
    indices = {split: names.searchsorted(labels[split]).astype(np.int64) for split in labels}
    return tuple(map(str, names)), indices


def _get_label_type(raw: RawDataset, classes: tuple[str, ...]) -> Literal["bool", "str"] | None:
    kinds = {labels.dtype.kind for labels in raw.labels.values()}
    if kinds == {"b"}:
        return "bool"
    # Directory names have no type, so 0/ and 1/ are integers, as they are in a CSV file.
    is_typed_text = kinds == {"U"} and raw.white_level is None
    return "str" if is_typed_text and are_integer_literals(classes) else None


def _get_numeric_matrix(examples: Examples, table: TableSchema | None) -> NDArray[Any]:
    """Return the flattened examples without a table's one-hot inputs."""
    matrix = examples.images.reshape(len(examples.images), -1)
    return matrix[:, : len(table.medians)] if table else matrix


def _check_scales(
    splits: dict[str, Examples], train_indices: Indices, table: TableSchema | None, source: str
) -> None:
    if table and not table.medians:
        return
    pool = splits["train"]
    for split in SPLITS[1:]:
        if examples := splits.get(split):
            # A split that has only some of the classes may cover only a part of the range.
            indices = train_indices[np.isin(pool.labels[train_indices], examples.labels)]
            order = compute_permutation(len(examples.labels), 0)
            check_split_scale(
                RowSubset(_get_numeric_matrix(pool, table), indices),
                RowSubset(_get_numeric_matrix(examples, table), order),
                f"The {split} split of {source}",
                table.numeric_names if table else (),
            )


def _fit_input_scaling(
    splits: dict[str, Examples],
    train_indices: Indices,
    raw: RawDataset,
    table: TableSchema | None,
    config: DatasetConfig,
) -> tuple[Scaling, str]:
    if config.version == 1 and config.scaling == "auto":
        return fit_version_1_scaling((each.images for each in splits.values()), config.centered)
    images = splits["train"].images
    matrix = _get_numeric_matrix(splits["train"], table)
    numeric_count = matrix.shape[1]
    if numeric_count == 0:
        return Scaling(0, 1, config.centered), "all one-hot"
    is_image = raw.white_level is not None or (images.ndim > 2 and images.dtype == np.uint8)
    scaling, description = fit_scaling(
        RowSubset(matrix, train_indices),
        config.scaling,
        config.centered,
        images.shape[1:],
        is_image,
    )
    if table and table.categories:
        scaling = scaling.append_unscaled_inputs(numeric_count, images.shape[1] - numeric_count)
    return scaling, description
