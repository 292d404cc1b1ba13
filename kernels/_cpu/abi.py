"""How a compiled CPU kernel is called: its symbol, and the types of its parameters."""

from typing import Annotated, Any

ENTRY = "kernel"

# What a compiled function's parameters may be, besides `int`: addresses.
Memory = Annotated[Any, "for the operations of simd"]
Words = Annotated[Any, "int64"]
Ints = Annotated[Any, "int32"]
Floats = Annotated[Any, "fp32"]
