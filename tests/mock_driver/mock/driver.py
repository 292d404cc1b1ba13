"""libcuda. A method has its C function's name and parameters; one annotated `int` is 32 bits wide."""

import ctypes
import math
import os
import uuid
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import count, takewhile
from pathlib import Path

from tests.mock_driver.mock import EXECUTING, Refusal, plan, put, put_bytes
from tests.mock_driver.mock.memory import INVALID_VALUE, Memory
from tests.mock_driver.mock.streams import Clocks

NOT_INITIALIZED, NO_DEVICE, INVALID_DEVICE, INVALID_CONTEXT, INVALID_HANDLE, NOT_FOUND = (
    3,
    100,
    101,
    201,
    400,
    500,
)
CAPTURE_UNSUPPORTED, CAPTURE_INVALIDATED, CAPTURE_IMPLICIT = 900, 901, 906
NOT_READY, ALREADY_ENABLED, NOT_SUPPORTED = 600, 704, 801
NATIVE_ATOMICS = 3
CONTEXT, DEFAULT_STREAMS, RELAXED, NON_BLOCKING = 0x10, (0, 1), 2, 1  # a context is CONTEXT + its device
COPY_NS = 2500
WORD = ctypes.c_uint64
_ERRORS = {803: b"CUDA_ERROR_SYSTEM_DRIVER_MISMATCH", 700: b"CUDA_ERROR_ILLEGAL_ADDRESS"}
_OTHER_ERROR = b"CUDA_ERROR_UNKNOWN"


def pci_address(index):
    return f"0000:{0xA0 + index:02X}:00.0"


def uuid_of(index):
    card = plan().cards[index]
    value = uuid.UUID(int=(0xAB << 120) + (card.serial << 32) + index)  # with zero bytes inside
    return f"{'MIG' if ' MIG ' in card.name else 'GPU'}-{value}"


def _attributes(card, index):
    """By CUdevice_attribute."""
    per_block = card.shared_bytes_per_sm - card.reserved_shared_bytes
    return {
        1: 1024, 10: 32, 13: card.clock_mhz * 1000, 16: card.sms, 18: card.integrated, 32: 0,
        33: 0xA0 + index, 34: 0, 36: card.memory_clock_mhz * 1000, 37: card.bus_bits, 38: card.l2_bytes,
        39: card.threads_per_sm, 41: 1, 50: 0, 75: card.cc[0], 76: card.cc[1], 81: card.shared_bytes_per_sm,
        82: 1 << 16, 97: per_block,
    }  # fmt: skip


@dataclass
class Event:
    context: int
    at_ns: float | None = None


@dataclass
class Devices:
    """What needs no context."""

    initialised: bool = False
    contexts: list = field(default_factory=list)  # the thread's stack
    active: set = field(default_factory=set)

    @cached_property
    def visible(self):
        chosen = os.environ.get("CUDA_VISIBLE_DEVICES")
        indices = range(len(plan().cards))
        names = {name: index for index in indices for name in (str(index), uuid_of(index))}
        found = (
            indices
            if chosen is None
            else [names[w] for w in takewhile(names.__contains__, chosen.split(","))]
        )
        slices = [index for index in found if " MIG " in plan().cards[index].name]
        return [index for index in found if index not in slices[1:]]  # as before R570

    def index(self, ordinal):
        if not self.initialised:
            raise Refusal(NOT_INITIALIZED, "cuInit has not been called")
        if ordinal >= len(self.visible):
            raise Refusal(INVALID_DEVICE, f"there is no device {ordinal}")
        return self.visible[ordinal]

    def card(self, ordinal=0):
        return plan().cards[self.index(ordinal)]

    def cuInit(self, flags: int):
        if plan().init_status or not self.visible:
            raise Refusal(plan().init_status or NO_DEVICE)
        self.initialised = True

    def cuDriverGetVersion(self, out):
        put(out, plan().cuda_version)

    def cuGetErrorName(self, status: int, out):
        put(out, _ERRORS.get(status, _OTHER_ERROR), ctypes.c_char_p)

    cuGetErrorString = cuGetErrorName

    def cuDeviceGetCount(self, out):
        if not self.initialised:  # which is how to ask whether it is
            raise Refusal(NOT_INITIALIZED)
        put(out, len(self.visible))

    def cuDeviceGet(self, out, ordinal: int):
        self.index(ordinal)
        put(out, ordinal)

    def cuDeviceGetAttribute(self, out, attribute: int, device: int):
        put(out, _attributes(self.card(device), self.index(device))[attribute])

    def cuDeviceGetName(self, out, length: int, device: int):
        put_bytes(out, self.card(device).name.encode()[: length - 1] + b"\0")

    def cuDeviceGetPCIBusId(self, out, length: int, device: int):
        put_bytes(out, pci_address(self.index(device)).encode()[: length - 1] + b"\0")

    def cuDeviceGetUuid(self, out, device: int):
        put_bytes(out, uuid.UUID(uuid_of(self.index(device))[4:]).bytes)

    def cuDeviceTotalMem(self, out, device: int):
        put(out, self.card(device).memory_bytes, WORD)

    def cuDevicePrimaryCtxRetain(self, out, device: int):
        self.index(device)
        self.active.add(device)
        put(out, CONTEXT + device, WORD)

    def cuDevicePrimaryCtxGetState(self, device: int, flags, active):
        self.index(device)
        put(flags, 0)
        put(active, device in self.active)

    def cuCtxGetId(self, context, out):
        put(out, context, WORD)

    def cuDevicePrimaryCtxRelease(self, device: int):
        self.index(device)

    def cuCtxGetCurrent(self, out):
        put(out, self.contexts[-1] if self.contexts else 0, WORD)

    def cuCtxSetCurrent(self, context):
        self.contexts[-1:] = [context] if context else []

    def cuCtxPushCurrent(self, context):
        self.contexts.append(context)

    def cuCtxPopCurrent(self, out):
        context = self.contexts.pop()
        if out:
            put(out, context, WORD)

    def cuCtxGetDevice(self, out):
        if not self.contexts:
            raise Refusal(INVALID_CONTEXT)
        put(out, self.contexts[-1] - CONTEXT)


class Driver(Devices):
    """Each GPU's primary context. Work is done at once, and moves its stream's clock on."""

    def __init__(self):
        super().__init__()
        self.objects, self.handles, self.queues, self.clocks = {}, count(0x1000, 16), {}, Clocks()
        self.pinned, self.passed_sizes, self.capturing = Memory(1 << 40), None, None
        self.peered = set()  # pairs of contexts

    @cached_property
    def launches(self):
        from tests.mock_driver.mock import launches  # which imports NumPy, as a mere probe need not

        return launches

    @property
    def queue(self):
        if not self.contexts:
            raise Refusal(INVALID_CONTEXT, "no context is current")
        if (context := self.contexts[-1]) not in self.queues:
            card = self.card(context - CONTEXT)
            self.queues[context] = self.launches.Launcher(card, Memory(card.memory_bytes - card.used_bytes))
        if self.queues[context].sticky_status:
            raise Refusal(self.queues[context].sticky_status)
        return self.queues[context]

    def _stream(self, handle):
        return (
            self.queue and self.clocks.default(self.contexts[-1])
            if handle in DEFAULT_STREAMS
            else self._get(handle)
        )

    def _new(self, out, thing):
        self.objects[handle := next(self.handles)] = thing
        put(out, handle, WORD)

    def _get(self, handle):
        if self.queue and handle not in self.objects:
            raise Refusal(INVALID_HANDLE, "a handle that was never made, or has been destroyed")
        return self.objects[handle]

    def _destroy(self, handle):
        self._get(handle)
        del self.objects[handle]

    cuEventDestroy = cuStreamDestroy = cuGraphDestroy = cuGraphExecDestroy = _destroy
    cuModuleUnload = cuLibraryUnload = _destroy

    def _spoil_capture(self, status, what):
        self.capturing.spoilt = True
        raise Refusal(status, f"{what} during graph capture")

    def _unsafe(self):
        if self.capturing and self.capturing.mode != RELAXED:
            self._spoil_capture(CAPTURE_UNSUPPORTED, "allocating or freeing")

    def submit(self, handle, work):
        """Do `work(checked)` now, or capture it."""
        stream, queue = self._stream(handle), self.queue
        if stream.context != self.contexts[-1]:
            raise Refusal(INVALID_HANDLE, "a stream of another context")
        if stream is self.capturing:
            return stream.captured.append(work)
        if self.capturing and handle in DEFAULT_STREAMS:
            # Beside a non-blocking stream a GPU allows this, but the work silently stays out of the graph.
            self._spoil_capture(CAPTURE_IMPLICIT, "using the default stream")
        self.clocks.host_ns += plan().call_ns
        queue.now_ns = self.clocks.start_ns(stream)
        work(EXECUTING.get())
        stream.done_ns = queue.now_ns

    def cuCtxSynchronize(self):
        if self.queue and self.capturing:
            self._spoil_capture(CAPTURE_UNSUPPORTED, "synchronising")
        self.clocks.wait_until(self.clocks.done_ns(self.contexts[-1]))

    def cuStreamQuery(self, stream):
        if self.queue and self.capturing and self.objects.get(stream, self.capturing) is self.capturing:
            self._spoil_capture(CAPTURE_UNSUPPORTED, "synchronising")

    def cuStreamSynchronize(self, stream):
        self.cuStreamQuery(stream)
        self.clocks.wait_until(self.clocks.start_ns(self._stream(stream)))

    def cuStreamWaitEvent(self, stream, event, flags: int):
        at_ns = self._get(event).at_ns or 0
        self.submit(stream, lambda _: setattr(self.queue, "now_ns", max(self.queue.now_ns, at_ns)))

    def _context_event(self, event):
        if plan().cuda_version < 12050:
            raise Refusal(NOT_SUPPORTED, "context-wide events came with CUDA 12.5")
        if self.capturing:
            self._spoil_capture(CAPTURE_UNSUPPORTED, "a context-wide event")
        self.clocks.host_ns += plan().call_ns
        return self._get(event)

    def cuCtxRecordEvent(self, context, event):
        if self._context_event(event).context != context:
            raise Refusal(INVALID_HANDLE, "an event of another context")
        self._get(event).at_ns = self.clocks.done_ns(context)

    def cuCtxWaitEvent(self, context, event):
        self.clocks.gate(context, self._context_event(event).at_ns or 0)

    def cuCtxResetPersistingL2Cache(self):
        if self.queue.card.arch < 80:
            raise Refusal(NOT_SUPPORTED)

    def cuMemGetInfo(self, free, total):
        put(free, self.queue.memory.free_bytes, WORD)
        put(total, self.queue.card.memory_bytes, WORD)

    def cuMemAlloc(self, out, size_bytes):
        self._unsafe()
        put(out, self.queue.memory.allocate(size_bytes), WORD)

    def cuMemFree(self, address):
        self._unsafe()
        self.queue.memory.free(address)

    def cuMemHostAlloc(self, out, size_bytes, flags: int):
        self._unsafe()
        put(out, self.queue and self.pinned.allocate(size_bytes), WORD)

    def cuMemFreeHost(self, address):
        self._unsafe()
        self.pinned.free(address)

    def copy(self, to, source, size_bytes, on_device, stream=0, always=True):
        self.queue.memory.require(on_device, size_bytes)
        gbps = self.queue.card.link_gbps / (1 if self.pinned.find(to + source - on_device) else 3)
        if self.queue.memory.find(to) and self.queue.memory.find(source):
            gbps = self.queue.card.dram_gbps / 2

        def work(checked):
            if checked or always:
                ctypes.memmove(to, source, size_bytes)
            self.queue.now_ns += COPY_NS + size_bytes / gbps

        self.submit(stream, work)

    def cuMemcpyHtoD(self, to, source, size_bytes):
        self.copy(to, source, size_bytes, to)

    def cuMemcpyDtoH(self, to, source, size_bytes):
        self.copy(to, source, size_bytes, source)
        self.cuStreamSynchronize(0)

    def cuMemcpyHtoDAsync(self, to, source, size_bytes, stream):
        self.copy(to, source, size_bytes, to, stream, always=False)

    def cuMemcpyDtoHAsync(self, to, source, size_bytes, stream):
        self.copy(to, source, size_bytes, source, stream, always=False)

    def cuDeviceCanAccessPeer(self, out, device: int, peer: int):
        put(out, device != peer and self.card(device).peer_access and self.card(peer).peer_access)

    def cuDeviceGetP2PAttribute(self, out, attribute: int, device: int, peer: int):
        put(
            out,
            {NATIVE_ATOMICS: bool(self.card(device).nvlinks_up and self.card(peer).nvlinks_up)}[attribute],
        )

    def cuCtxEnablePeerAccess(self, peer, flags: int):
        if (pair := (self.contexts[-1], peer)) in self.peered:
            raise Refusal(ALREADY_ENABLED, "peer access is already enabled")
        if not all(self.card(context - CONTEXT).peer_access for context in pair):
            raise Refusal(NOT_SUPPORTED, "these GPUs have no peer access")
        self.peered.add(pair)

    def cuCtxDisablePeerAccess(self, peer):
        self.peered.remove((self.contexts[-1], peer))

    def cuMemcpyPeerAsync(self, to, to_context, source, source_context, size_bytes, stream):
        for address, context in ((to, to_context), (source, source_context)):
            self.queues[context].memory.require(address, size_bytes)
        sender, receiver = (self.card(context - CONTEXT) for context in (source_context, to_context))
        gbps = sender.peer_gbps(receiver, (source_context, to_context) in self.peered)
        if not (gbps := gbps * sender.slow_to.get(self.index(to_context - CONTEXT), 1)):
            ctypes.PyDLL(None).sleep(600)

        def work(checked):
            if checked:
                ctypes.memmove(to, source, size_bytes)
                ctypes.c_uint8.from_address(to + size_bytes - 1).value ^= sender.damages_copies
            self.queue.now_ns += COPY_NS + size_bytes / gbps

        self.submit(stream, work)

    def cuMemsetD8(self, address, byte: int, size_bytes):
        self.queue.memory.require(address, size_bytes)
        self.submit(0, lambda _: ctypes.memset(address, byte & 0xFF, size_bytes))

    def cuMemsetD32Async(self, address, word: int, count, stream):
        self.queue.memory.require(address, 4 * count)

        def work(_):
            self.queue.now_ns += 4 * count / self.queue.card.dram_gbps

        self.submit(stream, work)

    def cuMemcpyDtoDAsync(self, to, source, size_bytes, stream):
        self.copy(to, source, size_bytes, to, stream, always=False)

    def cuEventCreate(self, out, flags: int):
        self._new(out, self.queue and Event(self.contexts[-1]))

    def cuEventRecord(self, event, stream):
        if self._get(event).context != self._stream(stream).context:
            raise Refusal(INVALID_HANDLE, "an event of another context")
        self.submit(stream, lambda _: setattr(self._get(event), "at_ns", self.queue.now_ns))

    def cuEventSynchronize(self, event):
        self.clocks.wait_until(self._get(event).at_ns or 0)

    def cuEventQuery(self, event):
        if (self._get(event).at_ns or 0) > self.clocks.host_ns:
            raise Refusal(NOT_READY)

    def cuEventElapsedTime(self, out, start, end):
        began, ended = self._get(start).at_ns, self._get(end).at_ns
        if began is None or ended is None:
            raise Refusal(INVALID_HANDLE, "an event that was never recorded")
        if max(began, ended) > self.clocks.host_ns:
            raise Refusal(NOT_READY, "an event that nothing has waited for")
        put(out, (ended - began) / 1e6, ctypes.c_float)
        if not math.isfinite(ended):  # a synthetic fault, which should spoil only this reading
            self.clocks.restart()

    def cuStreamCreate(self, out, flags: int):
        self._new(out, self.queue and self.clocks.new(self.contexts[-1], blocking=not flags & NON_BLOCKING))

    def cuStreamBeginCapture(self, stream, mode: int):
        if stream in DEFAULT_STREAMS:
            raise Refusal(CAPTURE_UNSUPPORTED, "the default stream cannot be captured")
        self.capturing = self._get(stream)
        vars(self.capturing).update(captured=[], mode=mode, spoilt=False)

    def cuStreamEndCapture(self, stream, out):
        ended, self.capturing = self._get(stream), None
        if ended.spoilt:
            raise Refusal(CAPTURE_INVALIDATED)
        self._new(out, ended.captured)

    def cuGraphInstantiateWithFlags(self, out, graph, flags):
        self._new(out, list(self._get(graph)))

    def cuGraphLaunch(self, graph, stream):
        self.submit(stream, lambda checked: [work(checked) for work in self._get(graph)])

    def _load(self, out, image):
        from tests.mock_driver.mock.images import Function, read_image

        function = Function(image if isinstance(image, bytes) else read_image(image), self.queue.card)
        function.context = self.contexts[-1]
        self._new(out, function)

    def cuModuleLoad(self, out, path):
        self._load(out, Path(os.fsdecode(ctypes.string_at(path))).read_bytes())

    cuModuleLoadData = cuLibraryLoadData = _load

    def cuModuleGetFunction(self, out, module, name):
        if ctypes.string_at(name).decode() != self._get(module).symbol:
            raise Refusal(NOT_FOUND, "the module has no such kernel")
        self._new(out, self._get(module))

    cuLibraryGetKernel = cuModuleGetFunction

    def cuKernelGetFunction(self, out, kernel):
        self._new(out, self._get(kernel))

    def cuFuncGetAttribute(self, out, attribute: int, handle):
        function = self._get(handle)
        known = {0: 1024, 1: function.shared_bytes, 2: 0, 3: 0, 4: function.registers}
        put(out, (known | {8: function.max_dynamic_bytes})[attribute])

    cuKernelGetAttribute = cuFuncGetAttribute

    def cuFuncSetAttribute(self, handle, attribute: int, value: int):
        function, card = self._get(handle), self.queue.card
        per_block = card.shared_bytes_per_sm - card.reserved_shared_bytes
        if value > {8: per_block - function.shared_bytes, 9: 100}[attribute]:  # dynamic bytes; the carve-out
            raise Refusal(INVALID_VALUE, f"{value} is more shared memory than a block can have")
        if attribute == 8:
            function.max_dynamic_bytes = value

    def cuOccupancyMaxActiveBlocksPerMultiprocessor(self, out, function, block_threads: int, shared_bytes):
        put(out, self.launches.resident_blocks(self._get(function), block_threads, shared_bytes))

    def _launch(self, handle, shape, stream, pointers):
        function, sizes, self.passed_sizes = self._get(handle), self.passed_sizes, None
        self.launches.check_shape(function, shape[:3], shape[3:6], shape[6])
        arguments = self.launches.read_arguments(function, pointers, sizes)
        if function.context != self.contexts[-1]:
            raise Refusal(INVALID_HANDLE, "a kernel of another context")
        self.submit(stream, lambda checked: self.queue.run(function, *shape[::3], arguments, checked))
        self.clocks.make_room(self._stream(stream))

    def cuLaunchKernel(
        self, function, gx: int, gy: int, gz: int, bx: int, by: int, bz: int, shared: int, stream, pointers
    ):
        self._launch(function, (gx, gy, gz, bx, by, bz, shared), stream, pointers)

    def cuLaunchKernelEx(self, config, function, pointers):
        shape = tuple((ctypes.c_uint * 7).from_address(config))
        self._launch(function, shape, WORD.from_address(config + 32).value, pointers)


instance = cache(Driver)
