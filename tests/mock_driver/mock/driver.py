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

NOT_INITIALIZED = 3
NO_DEVICE = 100
INVALID_DEVICE = 101
INVALID_CONTEXT = 201
INVALID_HANDLE = 400
NOT_FOUND = 500
NOT_READY = 600
ALREADY_ENABLED = 704
NOT_SUPPORTED = 801
CAPTURE_UNSUPPORTED = 900
CAPTURE_INVALIDATED = 901
CAPTURE_IMPLICIT = 906

NATIVE_ATOMICS = 3  # a CUdevice_P2PAttribute
MAX_DYNAMIC_SHARED_BYTES = 8  # a CUfunction_attribute
SHARED_CARVEOUT = 9  # likewise, in percent
RELAXED = 2  # a CUstreamCaptureMode
NON_BLOCKING = 1  # a stream's flag
DEFAULT_STREAMS = (0, 1)
CONTEXT = 0x10  # a context's handle is this plus its device
GREEN = 0x100  # added to a primary context's handle, for a green context on its GPU
DEVICEMAP = 2  # a flag of cuMemHostAlloc
COPY_NS = 2500  # the fixed cost of a copy
WORD = ctypes.c_uint64
_ERRORS = {
    802: b"CUDA_ERROR_SYSTEM_NOT_READY",
    803: b"CUDA_ERROR_SYSTEM_DRIVER_MISMATCH",
    700: b"CUDA_ERROR_ILLEGAL_ADDRESS",
}
_OTHER_ERROR = b"CUDA_ERROR_UNKNOWN"


def copy_ns(size_bytes, gbps):
    return COPY_NS + size_bytes / gbps


def pci_address(index):
    return f"0000:{0xA0 + index:02X}:00.0"


def uuid_of(index):
    card = plan().cards[index]
    value = uuid.UUID(int=(0xAB << 120) + (card.serial << 32) + index)  # with zero bytes inside
    return f"{'MIG' if ' MIG ' in card.name else 'GPU'}-{value}"


def _attributes(card, index):
    """A card's attributes, by CUdevice_attribute."""
    per_block = card.shared_bytes_per_sm - card.reserved_shared_bytes
    return {
        1: 1024, 10: 32, 13: card.clock_mhz * 1000, 16: card.sms, 18: card.integrated, 32: card.ecc,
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
    """The calls of libcuda that need no context."""

    initialised: bool = False
    contexts: list = field(default_factory=list)  # the thread's stack
    active: set = field(default_factory=set)

    @cached_property
    def visible(self):
        """The indices in the plan of the cards that CUDA shows, in its order."""
        chosen = os.environ.get("CUDA_VISIBLE_DEVICES")
        indices = range(len(plan().cards))
        found = indices
        if chosen is not None:
            names = {name: index for index in indices for name in (str(index), uuid_of(index))}
            found = [names[word] for word in takewhile(names.__contains__, chosen.split(","))]
        slices = [index for index in found if " MIG " in plan().cards[index].name]
        return [index for index in found if index not in slices[1:]]  # as before R570

    def index(self, ordinal):
        """The index in the plan of CUDA's device `ordinal`."""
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
        put(out, self.contexts[-1] % GREEN - CONTEXT)

    def cuStreamGetGreenCtx(self, stream, out):
        if not self.contexts:
            raise Refusal(INVALID_CONTEXT, "no context is current")
        put(out, self.contexts[-1] if self.contexts[-1] > GREEN else 0, WORD)


class Driver(Devices):
    """Each GPU's primary context. Work is done at once, and moves its stream's clock on."""

    def __init__(self):
        super().__init__()
        self.objects = {}  # by handle
        self.handles = count(0x1000, 16)
        self.queues = {}  # each context's `Launcher`
        self.clocks = Clocks()
        self.pinned = Memory(1 << 40)
        self.mappable = set()  # the addresses of pinned allocations
        self.passed_sizes = None  # of the next launch's arguments, where cupy has told them
        self.capturing = None  # the stream that is being captured
        self.peered = set()  # pairs of contexts

    @cached_property
    def launches(self):
        from tests.mock_driver.mock import launches  # which imports NumPy, as a mere probe need not

        return launches

    @property
    def queue(self):
        """The current context's `Launcher`. Refuses the call if there is none, or if it has faulted."""
        if not self.contexts:
            raise Refusal(INVALID_CONTEXT, "no context is current")
        context = self.contexts[-1] % GREEN
        if context not in self.queues:
            card = self.card(context - CONTEXT)
            memory = Memory(card.memory_bytes - card.used_bytes)
            self.queues[context] = self.launches.Launcher(card, memory, self.clocks.note_hold)
        if self.queues[context].sticky_status:
            raise Refusal(self.queues[context].sticky_status)
        return self.queues[context]

    def _require_context(self):
        """Return the current context, with the refusals of `queue`."""
        _ = self.queue
        return self.contexts[-1]

    def _stream(self, handle):
        if handle in DEFAULT_STREAMS:
            return self.clocks.default(self._require_context())
        return self._get(handle)

    def _new(self, out, thing):
        handle = next(self.handles)
        self.objects[handle] = thing
        put(out, handle, WORD)

    def _get(self, handle):
        self._require_context()
        if handle not in self.objects:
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

    def _check_capture_mode(self):
        """Refuse to allocate or free during a capture, in any mode but the relaxed one."""
        if self.capturing and self.capturing.mode != RELAXED:
            self._spoil_capture(CAPTURE_UNSUPPORTED, "allocating or freeing")

    def submit(self, handle, work):
        """Do `work(verifying)` now, or capture it."""
        stream = self._stream(handle)
        queue = self.queue
        if stream.context != self.contexts[-1]:
            raise Refusal(INVALID_HANDLE, "a stream of another context")
        if stream is self.capturing:
            stream.captured.append(work)
            return
        if self.capturing and handle in DEFAULT_STREAMS:
            # Beside a non-blocking stream a GPU allows this, but the work silently stays out of the graph.
            self._spoil_capture(CAPTURE_IMPLICIT, "using the default stream")
        self.clocks.notice_releases()
        self.clocks.host_ns += plan().call_ns
        queue.now_ns = self.clocks.start_ns(stream)
        work(EXECUTING.get())
        stream.done_ns = queue.now_ns

    def cuCtxSynchronize(self):
        self._require_context()
        if self.capturing:
            self._spoil_capture(CAPTURE_UNSUPPORTED, "synchronising")
        self.clocks.wait_until(self.clocks.done_ns(self.contexts[-1]))

    def cuStreamQuery(self, stream):
        self._require_context()
        if self.capturing and self.objects.get(stream, self.capturing) is self.capturing:
            self._spoil_capture(CAPTURE_UNSUPPORTED, "synchronising")

    def cuStreamSynchronize(self, stream):
        self.cuStreamQuery(stream)
        self.clocks.wait_until(self.clocks.start_ns(self._stream(stream)))

    def cuStreamWaitEvent(self, stream, event, flags: int):
        at_ns = self._get(event).at_ns or 0

        def work(_):
            self.queue.now_ns = max(self.queue.now_ns, at_ns)

        self.submit(stream, work)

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
        self._check_capture_mode()
        put(out, self.queue.memory.allocate(size_bytes), WORD)

    def cuMemFree(self, address):
        self._check_capture_mode()
        self.queue.memory.free(address)

    def cuMemHostAlloc(self, out, size_bytes, flags: int):
        self._check_capture_mode()
        self._require_context()
        address = self.pinned.allocate(size_bytes)
        if flags & DEVICEMAP:
            self.mappable.add(address)
        put(out, address, WORD)

    def cuMemHostGetDevicePointer(self, out, address, flags: int):
        if address not in self.mappable or flags:
            raise Refusal(INVALID_VALUE, "memory that was not allocated with CU_MEMHOSTALLOC_DEVICEMAP")
        self.queue.memory.mapped[address] = self.pinned.find(address)
        put(out, address, WORD)

    def cuMemFreeHost(self, address):
        self._check_capture_mode()
        self.mappable.discard(address)
        self.pinned.free(address)

    def copy(self, to, source, size_bytes, on_device, stream=0, always=True):
        """Copy between the host and `on_device`. Without `always`, bytes move only during `verify`."""
        self.queue.memory.require(on_device, size_bytes)
        other_end = source if on_device == to else to
        gbps = self.queue.card.host_gbps(pinned=self.pinned.find(other_end) is not None)
        if self.queue.memory.find(to) and self.queue.memory.find(source):
            gbps = self.queue.card.dram_gbps / 2

        def work(verifying):
            if verifying or always:
                ctypes.memmove(to, source, size_bytes)
            self.queue.now_ns += copy_ns(size_bytes, gbps)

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
        assert attribute == NATIVE_ATOMICS
        put(out, self.card(device).nvlinks_up > 0 and self.card(peer).nvlinks_up > 0)

    def cuCtxEnablePeerAccess(self, peer, flags: int):
        pair = self.contexts[-1], peer
        if pair in self.peered:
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
        gbps *= sender.slow_to.get(self.index(to_context - CONTEXT), 1)
        if gbps == 0:
            ctypes.PyDLL(None).sleep(600)  # a hang

        def work(verifying):
            if verifying:
                ctypes.memmove(to, source, size_bytes)
                if sender.damages_copies:
                    ctypes.c_uint8.from_address(to + size_bytes - 1).value ^= 1
            self.queue.now_ns += copy_ns(size_bytes, gbps)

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
        self._new(out, Event(self._require_context()))

    def cuEventRecord(self, event, stream):
        if self._get(event).context != self._stream(stream).context:
            raise Refusal(INVALID_HANDLE, "an event of another context")

        def work(_):
            self.queue.now_ns += plan().event_ns
            self._get(event).at_ns = self.queue.now_ns

        self.submit(stream, work)

    def cuEventSynchronize(self, event):
        self.clocks.wait_until(self._get(event).at_ns or 0)

    def cuEventQuery(self, event):
        self.clocks.notice_releases()
        if (self._get(event).at_ns or 0) > self.clocks.host_ns:
            raise Refusal(NOT_READY)

    def cuEventElapsedTime(self, out, start, end):
        began = self._get(start).at_ns
        ended = self._get(end).at_ns
        if began is None or ended is None:
            raise Refusal(INVALID_HANDLE, "an event that was never recorded")
        if max(began, ended) > self.clocks.host_ns:
            raise Refusal(NOT_READY, "an event that nothing has waited for")
        put(out, self.clocks.in_whole_ticks(began, ended) / 1e6, ctypes.c_float)
        if not math.isfinite(ended):  # a synthetic fault, which should spoil only this reading
            self.clocks.restart()

    def cuStreamCreate(self, out, flags: int):
        self._new(out, self.clocks.new(self._require_context(), blocking=not flags & NON_BLOCKING))

    def cuStreamBeginCapture(self, stream, mode: int):
        if stream in DEFAULT_STREAMS:
            raise Refusal(CAPTURE_UNSUPPORTED, "the default stream cannot be captured")
        self.capturing = self._get(stream)
        self.capturing.captured = []
        self.capturing.mode = mode
        self.capturing.spoilt = False

    def cuStreamEndCapture(self, stream, out):
        ended = self._get(stream)
        self.capturing = None
        if ended.spoilt:
            raise Refusal(CAPTURE_INVALIDATED)
        self._new(out, ended.captured)

    def cuGraphInstantiateWithFlags(self, out, graph, flags):
        self._new(out, list(self._get(graph)))

    def cuGraphLaunch(self, graph, stream):
        def replay(verifying):
            for work in self._get(graph):
                work(verifying)

        self.submit(stream, replay)

    def _load(self, out, image):
        from tests.mock_driver.mock.images import Function, read_image

        content = image if isinstance(image, bytes) else read_image(image)
        self._new(out, Function(content, self.queue.card, self.contexts[-1]))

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
        put(out, (known | {MAX_DYNAMIC_SHARED_BYTES: function.max_dynamic_bytes})[attribute])

    cuKernelGetAttribute = cuFuncGetAttribute

    def cuFuncSetAttribute(self, handle, attribute: int, value: int):
        function = self._get(handle)
        card = self.queue.card
        per_block = card.shared_bytes_per_sm - card.reserved_shared_bytes
        limits = {MAX_DYNAMIC_SHARED_BYTES: per_block - function.shared_bytes, SHARED_CARVEOUT: 100}
        if value > limits[attribute]:
            raise Refusal(INVALID_VALUE, f"{value} is more shared memory than a block can have")
        if attribute == MAX_DYNAMIC_SHARED_BYTES:
            function.max_dynamic_bytes = value

    def cuOccupancyMaxActiveBlocksPerMultiprocessor(self, out, function, block_threads: int, shared_bytes):
        put(out, self.launches.resident_blocks(self._get(function), block_threads, shared_bytes))

    def _launch(self, handle, grid, block, dynamic_bytes, stream, pointers):
        function = self._get(handle)
        sizes = self.passed_sizes
        self.passed_sizes = None
        self.launches.check_configuration(function, grid, block, dynamic_bytes)
        arguments = self.launches.read_arguments(function, pointers, sizes)
        if function.context != self.contexts[-1]:
            raise Refusal(INVALID_HANDLE, "a kernel of another context")

        def work(verifying):
            self.queue.run(function, grid[0], block[0], dynamic_bytes, arguments, verifying)

        self.submit(stream, work)
        self.clocks.make_room(self._stream(stream))
        if os.environ.get("CUDA_LAUNCH_BLOCKING") == "1" and not self.capturing:
            self.cuStreamSynchronize(stream)

    def cuLaunchKernel(
        self, function, gx: int, gy: int, gz: int, bx: int, by: int, bz: int, shared: int, stream, pointers
    ):
        self._launch(function, (gx, gy, gz), (bx, by, bz), shared, stream, pointers)

    def cuLaunchKernelEx(self, config, function, pointers):
        sizes = tuple((ctypes.c_uint * 7).from_address(config))
        stream = WORD.from_address(config + 32).value
        self._launch(
            function,
            grid=sizes[:3],
            block=sizes[3:6],
            dynamic_bytes=sizes[6],
            stream=stream,
            pointers=pointers,
        )


instance = cache(Driver)
