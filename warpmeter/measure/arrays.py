"""The arrays of NumPy, torch, JAX and cupy, and the containers that hold them.

No framework is imported here: an array of one that the user has not imported cannot exist.
"""

import copy
import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import fields, is_dataclass
from functools import partial
from types import MemberDescriptorType, SimpleNamespace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

_Tree = TypeVar("_Tree")


def _stored(instance: object, name: str) -> object:
    """An attribute as it is stored. A property is not run, since it could do the timed work."""
    value = inspect.getattr_static(instance, name, None)
    return getattr(instance, name, None) if isinstance(value, MemberDescriptorType) else value


def parts(value: Any) -> dict[str, object] | None:
    """What a container, a dataclass or one of JAX's trees holds, by subscript. None for anything else."""
    # The built-in methods are used, since a subclass could compute its items only when it is asked.
    if isinstance(value, tuple | list):
        items = tuple.__iter__(value) if isinstance(value, tuple) else list.__iter__(value)
        return {f"[{index}]": item for index, item in enumerate(items)}
    if isinstance(value, dict):
        return {f"[{key!r}]": item for key, item in dict.items(value)}
    if isinstance(value, SimpleNamespace):
        return {f".{name}": item for name, item in vars(value).items()}
    if is_dataclass(value) and not isinstance(value, type):
        return {f".{field.name}": _stored(value, field.name) for field in fields(value)}
    tree = sys.modules.get("jax.tree_util")
    if tree and value is not None and not tree.all_leaves([value]):
        return parts(tree.tree_leaves(value))
    return None


def leaves(value: object, place: str = "") -> Iterator[tuple[str, Any]]:
    """Everything in a nest of containers, each with its place, such as `[0]['out']`."""
    inside = parts(value)
    if inside is None:
        yield place, value
        return
    for subscript, part in inside.items():
        yield from leaves(part, place + subscript)


def _base_class(module: str, name: str) -> Any:
    return getattr(sys.modules.get(module), name, ())


def framework_of(value: object) -> str:
    """Whose array this is, subclasses included: "numpy", "torch", "jax" or "cupy". Empty for no array."""
    if isinstance(value, np.ndarray | np.generic):
        return "numpy"
    for module, name in (("torch", "Tensor"), ("jax", "Array"), ("cupy", "ndarray")):
        if isinstance(value, _base_class(module, name)):
            return module
    return ""


def is_plain(array: Any) -> bool:
    """Whether an array is of its framework's own class. A subclass may put off its work until it is read."""
    kind = type(array)
    if isinstance(array, np.generic):
        return kind is array.dtype.type
    plain = np.ndarray, _base_class("torch", "Tensor"), _base_class("cupy", "ndarray")
    return kind in plain or kind is _base_class("jax._src.array", "ArrayImpl")


def arrays_in(value: object) -> dict[str, Any]:
    """The arrays in a nest of containers, by place."""
    return {place: leaf for place, leaf in leaves(value) if framework_of(leaf)}


def is_on_gpu(array: Any) -> bool:
    framework = framework_of(array)
    if framework == "torch":
        return bool(array.is_cuda)
    if framework == "jax":
        return any(device.platform == "gpu" for device in array.devices())
    return framework == "cupy"


def _is_sparse(array: Any) -> bool:
    return framework_of(array) == "torch" and array.layout != sys.modules["torch"].strided


def is_mutable(array: Any) -> bool:
    """Whether a call could change it in place. JAX's arrays can only be donated."""
    return framework_of(array) != "jax" and not isinstance(array, np.generic)


def dtype_of(array: Any) -> str:
    """Its type by NumPy's name, such as "float32" or "bfloat16"."""
    return str(array.dtype).removeprefix("torch.")


def address_of(array: Any) -> int:
    """A number that two live arrays share if they are the same data."""
    if not is_mutable(array) or _is_sparse(array):
        return id(array)
    framework = framework_of(array)
    if framework == "torch":
        return int(array.data_ptr())
    return int(array.data.ptr if framework == "cupy" else array.ctypes.data)


def held_bytes(array: Any) -> int:
    """The memory that it keeps alive, which for a view is that of the whole."""
    if framework_of(array) == "torch":
        return int(
            array.numel() * array.element_size() if _is_sparse(array) else array.untyped_storage().size()
        )
    base: Any = getattr(array, "base", None)
    return int(base.nbytes if framework_of(base) else array.nbytes)


def to_host(array: Any) -> NDArray[Any]:
    """A copy of its values in NumPy. The floating types that NumPy lacks become fp32."""
    framework = framework_of(array)
    is_narrow = dtype_of(array).startswith(("bfloat", "float8_", "float6_", "float4_"))
    if framework == "torch":
        array = sys.modules["torch"].Tensor.detach(array).to_dense().resolve_conj().resolve_neg()
        if dtype_of(array) == "complex32":
            array = array.cfloat()
        return np.asarray((array.float() if is_narrow else array).to("cpu", copy=True).numpy())
    if framework == "cupy":
        array = array.get()
    return np.array(array, dtype=np.float32 if is_narrow else None)


def last_value(array: Any) -> object:
    """The last element of an array on the host, which takes a microsecond to read. None for any other."""
    if not is_mutable(array) or is_on_gpu(array) or _is_sparse(array) or 0 in array.shape:
        return None
    return repr(array[(-1,) * array.ndim].tolist()) if "object" not in dtype_of(array) else None


def gradient_of(array: Any) -> Any:
    """The gradient that a backward pass has left in a tensor, or None."""
    return array.grad if framework_of(array) == "torch" and array.is_leaf else None


def _copy_tensor(tensor: Any) -> object:
    copied = tensor.detach().clone().requires_grad_(tensor.requires_grad)
    if not tensor.is_leaf:
        return copied.clone()  # which, like the original, may be changed in place
    if tensor.grad is not None:
        copied.grad = tensor.grad.clone()
    return copied


def _copy(array: Any) -> object:
    if framework_of(array) == "torch":
        return _copy_tensor(array)
    return array.copy(order="K") if is_mutable(array) else array.copy()


def replaced(tree: _Tree, new: dict[int, object]) -> _Tree:
    """A copy of a nest of containers, in which the leaves with these ids are replaced."""
    kept = {id(leaf): leaf for _, leaf in leaves(tree)}
    return copy.deepcopy(tree, kept | new)


def copied(tree: _Tree) -> _Tree:
    """A copy of a nest of containers and of its arrays. Any other object in it is shared."""
    return replaced(tree, {id(array): _copy(array) for array in arrays_in(tree).values()})


def can_overwrite(array: Any, source: Any) -> bool:
    """Whether `array` can take the values of `source`."""
    if type(array) is not type(source) or not is_mutable(array) or _is_sparse(array):
        return False
    if array.shape != source.shape or array.dtype != source.dtype:
        return False
    if framework_of(array) == "torch":
        return 0 not in array.stride()
    return 0 not in array.strides and getattr(array.flags, "writeable", True)


def overwrite(array: Any, source: Any) -> None:
    if framework_of(array) == "torch":
        array.data.copy_(source.detach())
        if array.is_leaf:
            array.grad = gradient_of(source)
    else:
        array[...] = source


def zero(array: Any) -> None:
    if framework_of(array) == "torch":
        array.data.zero_()
    else:
        array[...] = 0


def spread_values(array: Any, most: int) -> NDArray[Any]:
    """About `most` values from all over an array on the host."""
    if _is_sparse(array):
        return np.empty(0)
    flat = array.reshape(-1)
    return to_host(flat[:: len(flat) // most + 1])


def poisoner(array: Any) -> Callable[[], object]:
    """A function that allocates a block like this array's, with every bit set: NaN, or -1."""
    framework = framework_of(array)
    with suppress(RuntimeError):  # a sparse tensor has no one block
        if framework == "torch":
            torch = sys.modules["torch"]
            return partial(torch.full, (array.nbytes,), 0xFF, dtype=torch.uint8, device=array.device)
    if framework in ("numpy", "cupy"):
        return partial(sys.modules[framework].full, array.nbytes, 0xFF, np.uint8)
    return list
