"""A digest of a callable and of all user code and data that it refers to.

It reads the loaded bytecode, not source files. It therefore covers notebook cells, describes what
will run even if the file has been edited since, and ignores comments, docstrings and unrelated
definitions. Bytecode differs between Python versions, so a digest names its version.
"""

import dis
import hashlib
import inspect
import sys
from collections.abc import Iterator, Mapping, Set
from contextlib import suppress
from functools import partial
from importlib import import_module
from importlib.util import resolve_name
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

# Their objects are identified by name.
LIBRARY_PACKAGES = frozenset({"glorot", "torch", "numpy", "scipy", *sys.stdlib_module_names})
DIGEST_SUFFIX = f"-py{sys.version_info.major}.{sys.version_info.minor}"
_IGNORED_ATTRIBUTES = frozenset(
    "__module__ __doc__ __dict__ __weakref__ __annotations__ __annotate_func__ __firstlineno__ "  # noqa: SIM905
    "__annotations_cache__ __static_attributes__ __slotnames__ __dataclass_fields__ "
    "__dataclass_params__ _abc_impl".split()
)


def is_library_module(module_name: str, user_package: str | None = None) -> bool:
    """Return whether a module is a dependency, as opposed to the user's own code.

    An installed package counts as a dependency, unless it is `user_package`.
    """
    package = module_name.partition(".")[0]
    if package in LIBRARY_PACKAGES:
        return True
    path = getattr(sys.modules.get(package), "__file__", None) or ""
    return package != user_package and ("site-packages" in path or "dist-packages" in path)


def compute_code_digest(root: object) -> str:
    """Return a digest that changes whenever the code or the constants behind `root` change."""
    module_name = getattr(root.func if isinstance(root, partial) else root, "__module__", None)
    description = _Describer((module_name or "").partition(".")[0]).describe(root)
    return hashlib.sha256(repr(description).encode()).hexdigest()[:16] + DIGEST_SUFFIX


class _Describer:
    """Converts an object graph to nested plain values that contain no address or line number."""

    def __init__(self, user_package: str) -> None:
        self._user_package = user_package
        self._visited: dict[int, tuple[int, object]] = {}  # holds each object, so ids stay unique

    def describe(self, value: Any) -> Any:
        if value is None or isinstance(value, bool | int | float | complex | str | bytes):
            return value
        if isinstance(value, tuple):
            return [self.describe(item) for item in value]
        if isinstance(value, Set):
            return sorted(repr(self.describe(item)) for item in value)
        if id(value) in self._visited:
            return "reference", self._visited[id(value)][0]
        self._visited[id(value)] = len(self._visited), value
        return self._describe_object(value)

    def _describe_object(self, value: Any) -> Any:
        if isinstance(value, ModuleType):
            return value.__name__
        if isinstance(value, Mapping):
            return self.describe(tuple(value.items()))
        if isinstance(value, list):
            return self.describe(tuple(value))
        if isinstance(value, CodeType):
            return self._describe_code(value)
        if isinstance(value, partial):
            return self.describe((value.func, value.args, value.keywords))
        if isinstance(value, MethodType):
            return self.describe((value.__func__, value.__self__))
        if isinstance(value, property):
            return self.describe((value.fget, value.fset))
        if isinstance(value, FunctionType) and self._is_user_module(
            value.__globals__.get("__name__")
        ):
            return self._describe_function(value)
        if isinstance(value, type) and self._is_user_module(value.__module__):
            return self.describe((value.__bases__, _get_attributes(value)))
        if not isinstance(value, type) and hasattr(value, "tolist"):  # an array or a tensor
            return hashlib.sha256(repr(value.tolist()).encode()).hexdigest()
        if hasattr(value, "__wrapped__"):  # a decorator from a library
            return self.describe((type(value), value.__wrapped__))
        if isinstance(value, type) or inspect.isroutine(value):
            return getattr(value, "__module__", None), getattr(value, "__qualname__", None)
        if not self._is_user_module(type(value).__module__) and not callable(value):
            return type(value).__qualname__, "" if " at 0x" in repr(value) else repr(value)
        # `code` is the source of a TorchScript function.
        return self.describe((type(value), getattr(value, "code", None), _get_attributes(value)))

    def _is_user_module(self, module_name: str | None) -> bool:
        return not is_library_module(module_name or "__main__", self._user_package)

    def _describe_function(self, function: FunctionType) -> Any:
        cells = []
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # not assigned yet
                cells.append(cell.cell_contents)
        instructions = list(_iterate_instructions(function.__code__))
        namespace = function.__globals__
        for each in instructions:
            if each.opname == "IMPORT_NAME":
                for prefix in ("", "."):  # the bytecode has the level in a separate instruction
                    with suppress(ImportError):
                        name = resolve_name(prefix + each.argval, namespace.get("__package__"))
                        cells.append(import_module(name))
        references = cells + [
            namespace[each.argval]
            for each in instructions
            if each.opname in ("LOAD_GLOBAL", "LOAD_NAME") and each.argval in namespace
        ]
        names = sorted({each.argval for each in instructions if isinstance(each.argval, str)})
        for reference in references:  # grows, to follow `package.module.helper`
            if isinstance(reference, ModuleType) and self._is_user_module(reference.__name__):
                members = (vars(reference)[name] for name in names if name in vars(reference))
                references += [m for m in members if all(m is not r for r in references)]
        defaults = function.__defaults__, function.__kwdefaults__
        return self.describe((function.__code__, defaults, tuple(references)))

    def _describe_code(self, code: CodeType) -> Any:
        instructions = [
            each
            for each in dis.get_instructions(code)
            if each.opname not in ("NOP", "EXTENDED_ARG")
        ]
        operations = []
        for each in instructions:
            argument = each.argval
            if each.opcode in dis.hasjrel:  # an index, because line breaks move byte offsets
                argument = sum(other.offset < argument for other in instructions)
            operations.append((each.opname, self.describe(argument)))
        return code.co_varnames, operations


def _iterate_instructions(code: CodeType) -> Iterator[dis.Instruction]:
    """Yield the instructions of `code` and of the functions nested in it."""
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _iterate_instructions(constant)


def _get_attributes(value: object) -> tuple[tuple[str, Any], ...]:
    attributes = getattr(value, "__dict__", {})
    return tuple(
        (name, attributes[name]) for name in sorted(attributes.keys() - _IGNORED_ATTRIBUTES)
    )
