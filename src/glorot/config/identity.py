"""The hash that identifies an experiment. Its input layout is persisted in every run's name."""

import hashlib
import json
from collections.abc import Collection, Iterable
from typing import Any

from glorot.config.component import ComponentConfig
from glorot.config.fields import Hashing, Setting
from glorot.config.serialization import to_mapping


def get_hashed_values(config: Any, settings: Collection[Setting]) -> dict[str, Any]:
    """Return the hashed `settings` of an experiment config, by top-level hash key.

    The hash keys are the YAML keys, except that `init.gain` and `init.pretraining` are `gain` and
    `pretraining`, and that `depth` and `width` are the one list `widths`.
    """
    values = to_mapping(config, settings, _is_hashed)
    values |= {key: values["init"][key] for key in ("gain", "pretraining") if key in values["init"]}
    del values["depth"], values["width"]
    values["widths"] = config.widths
    for each in settings:
        component = getattr(config, each.attribute)
        if isinstance(component, ComponentConfig) and each.key in values:
            digest = {"code": component.code_digest} if component.code_digest else {}
            values[each.key] = {
                "name": component.name,
                "target": component.target,
                "options": component.options,
                **digest,
            }
    # 1 and 1.0 are the same value.
    return dict(json.loads(json.dumps(values), parse_int=float))


def _is_hashed(setting: Setting, value: Any) -> bool:
    if setting.hashing is Hashing.IF_CHANGED:
        return bool(value != setting.default)
    return setting.hashing is Hashing.ALWAYS and value is not None


def compute_hash(values: dict[str, Any], ignored_keys: Iterable[str] = ()) -> str:
    included = {key: values[key] for key in values.keys() - ignored_keys}
    return hashlib.sha256(json.dumps(included, sort_keys=True).encode()).hexdigest()[:10]
