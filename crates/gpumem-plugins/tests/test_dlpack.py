"""DLPack between gpumem and PyTorch, CuPy and a second gpumem, on a card.

`cargo xtask test-gpu` puts the two plugins beside this file and runs it. Every step that another must
wait for comes behind a delay, and no stream is a default one.
"""

import ctypes
import itertools
import time
import unittest
from ctypes import c_bool, c_char_p, c_int32, c_size_t, c_uint32, c_uint64, c_void_p, py_object
from pathlib import Path

import cupy
import torch

LEN, COLUMNS = 24, 6
DEVICE, MAPPED, UNIFIED = KINDS = range(3)
# A capsule keeps a pointer to its name, so these must stay alive.
NAMES = {False: b"dltensor_versioned", True: b"dltensor"}
USED_NAMES = {False: b"used_dltensor_versioned", True: b"used_dltensor"}


def declared(library, signatures):
    for name, (result, *parameters) in signatures.items():
        function = getattr(library, name)
        function.restype, function.argtypes = result, parameters
    return library


PYTHON = declared(
    ctypes.PyDLL(None),
    {
        "PyCapsule_New": (py_object, c_void_p, c_char_p, c_void_p),
        "PyCapsule_GetPointer": (c_void_p, py_object, c_char_p),
        "PyCapsule_SetName": (c_int32, py_object, c_char_p),
    },
)
SIGNATURES = {
    "own_stream": (c_void_p,),
    "stall": (None, c_void_p),
    "create": (c_void_p, c_uint32, c_int32),
    "create_counted": (c_void_p, c_int32),
    "frees": (c_size_t,),
    "live_allocations": (c_size_t,),
    "address": (c_uint64, c_void_p),
    "add_late": (None, c_void_p, c_int32),
    "copy_out": (c_bool, c_void_p, c_void_p),
    "lease": (c_void_p, c_void_p, c_void_p, c_size_t, c_bool),
    "give_away": (c_void_p, c_void_p, c_void_p),
    "take": (c_void_p, c_uint32, c_void_p, c_bool),
    "lease_strided": (c_void_p, c_void_p, c_void_p, c_size_t),
    "read_and_fill": (c_uint64, c_void_p, c_void_p, c_int32),
    "read_bytes": (c_size_t, c_void_p, c_void_p),
    "hand_back": (c_void_p, c_void_p),
    "release": (None, c_void_p),
}
FIRST, SECOND = (
    declared(ctypes.CDLL(str(Path(__file__).resolve().with_name(f"lib{name}_plugin.so"))), SIGNATURES)
    for name in ("first", "second")
)


def contents(plugin, array):
    """Its elements, or None if it is locked."""
    elements = (c_int32 * LEN)()
    return list(elements) if plugin.copy_out(array, elements) else None


def counting(first, step=1):
    return list(range(first, first + step * LEN, step))


def eventually(condition):
    deadline = time.monotonic() + 10
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.001)
    return condition()


class Producer:
    """What `from_dlpack` takes. `export` gets the consumer's stream."""

    def __init__(self, export, is_legacy=False):
        self.export, self.is_legacy = export, is_legacy

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, *, stream, **_):
        assert stream > 2, "it is a default stream"
        return PYTHON.PyCapsule_New(self.export(stream), NAMES[self.is_legacy], None)


class WithLibrary:
    def test_it_reads_and_writes_our_array_in_place(self):
        for kind, is_legacy in itertools.product(KINDS, (False, True)):
            with self.subTest(kind=kind, is_legacy=is_legacy), self.new_stream() as stream:
                array = FIRST.create(kind, LEN)
                FIRST.add_late(array, 1)
                lease = Producer(
                    lambda to, a=array, old=is_legacy: FIRST.lease(a, to, COLUMNS, old), is_legacy
                )
                tensor = self.library.from_dlpack(lease)
                self.assertEqual(tuple(tensor.shape), (LEN // COLUMNS, COLUMNS))
                self.assertEqual(self.address(tensor), FIRST.address(array))
                self.assertIsNone(contents(FIRST, array))

                seen = tensor + 0
                FIRST.stall(stream)
                tensor *= 2
                del tensor
                self.assertEqual(contents(FIRST, array), counting(2, 2))
                self.assertEqual(seen.flatten().tolist(), counting(1))
                FIRST.release(array)

    def test_it_frees_an_array_that_we_gave_away(self):
        with self.new_stream():
            array, frees = FIRST.create_counted(LEN), FIRST.frees()
            FIRST.add_late(array, 5)
            tensor = self.library.from_dlpack(Producer(lambda to: FIRST.give_away(array, to)))
            self.assertEqual((tensor.tolist(), FIRST.frees()), (counting(5), frees))
            del tensor
            self.assertTrue(eventually(lambda: FIRST.frees() == frees + 1))

    def test_we_read_and_write_its_tensor_in_place(self):
        # An earlier test's tensor is deleted on a thread of gpumem's, and must not count in `before`.
        eventually(lambda: self.bytes_in_use() == 0)
        # The first round also loads the library's kernels, which would hide a missing wait.
        for is_legacy in (False, True, False):
            with self.subTest(is_legacy=is_legacy), self.new_stream() as stream:
                before, tensor = self.bytes_in_use(), self.numbers()
                FIRST.stall(stream)
                tensor += 5
                version = {} if is_legacy else {"max_version": (1, 0)}
                capsule = tensor.__dlpack__(stream=FIRST.own_stream(), **version)
                array = FIRST.take(DEVICE, PYTHON.PyCapsule_GetPointer(capsule, NAMES[is_legacy]), is_legacy)
                PYTHON.PyCapsule_SetName(capsule, USED_NAMES[is_legacy])
                self.assertEqual(FIRST.address(array), self.address(tensor))
                self.assertEqual(contents(FIRST, array), counting(5))

                FIRST.add_late(array, 1)
                self.assertEqual((contents(FIRST, array), tensor.tolist()), (counting(6), counting(6)))
                del tensor, capsule
                self.assertGreater(self.bytes_in_use(), before)
                FIRST.release(array)
                self.assertTrue(eventually(lambda before=before: self.bytes_in_use() == before))

    def test_it_reads_and_writes_our_strided_view_in_place(self):
        with self.new_stream() as stream:
            array = FIRST.create(DEVICE, LEN)
            FIRST.add_late(array, 1)
            tensor = self.library.from_dlpack(Producer(lambda to: FIRST.lease_strided(array, to, COLUMNS)))
            self.assertEqual(self.address(tensor), FIRST.address(array))
            self.assertEqual(tensor.tolist(), [list(range(first, LEN + 1, COLUMNS)) for first in (1, 3, 5)])
            FIRST.stall(stream)
            tensor *= -1
            del tensor
            self.assertEqual(contents(FIRST, array), [-n if n % 2 else n for n in counting(1)])
            FIRST.release(array)

    def read_and_fill(self, view, value):
        """Gives the elements that gpumem saw, and its address for them, or 0 if it could only read."""
        capsule = view.__dlpack__(stream=FIRST.own_stream(), max_version=(1, 0))
        tensor, seen = PYTHON.PyCapsule_GetPointer(capsule, NAMES[False]), (c_int32 * LEN)()
        PYTHON.PyCapsule_SetName(capsule, USED_NAMES[False])
        address = FIRST.read_and_fill(tensor, seen, value)
        return list(seen)[: view.shape[0] * view.shape[1]], address

    def test_we_read_and_write_its_strided_tensors_in_place(self):
        cuts = [lambda x: x.T, lambda x: x[:, ::2], lambda x: x[1:3, 2:5].T, *self.more_cuts]
        for number, cut in enumerate(cuts * 2):
            with self.subTest(number=number), self.new_stream() as stream:
                indices = cut(self.numbers().reshape(-1, COLUMNS)).flatten().tolist()
                tensor = self.numbers()
                view = cut(tensor.reshape(-1, COLUMNS))
                FIRST.stall(stream)
                tensor += 5
                seen, address = self.read_and_fill(view, -1)
                self.assertEqual((seen, address), ([index + 5 for index in indices], self.address(view)))
                self.assertEqual(tensor.tolist(), [-1 if n in indices else n + 5 for n in range(LEN)])

    def test_every_type_that_it_exports_comes_in(self):
        imported = []
        for dtype in self.dtypes():
            with self.subTest(dtype=dtype), self.new_stream():
                try:
                    tensor = self.numbers().view(dtype)
                    capsule = tensor.__dlpack__(stream=FIRST.own_stream(), max_version=(1, 0))
                except (BufferError, RuntimeError, TypeError, ValueError):
                    continue
                pointer, seen = PYTHON.PyCapsule_GetPointer(capsule, NAMES[False]), (c_int32 * LEN)()
                PYTHON.PyCapsule_SetName(capsule, USED_NAMES[False])
                self.assertEqual((FIRST.read_bytes(pointer, seen), list(seen)), (4 * LEN, counting(0)))
                imported.append(str(dtype).removeprefix("torch."))
        self.assertLessEqual({"bool", "float16", "complex64", "complex128", "uint64"}, set(imported))
        print(*sorted(imported))

    def test_its_broadcast_can_only_be_read(self):
        with self.new_stream():
            view = self.library.broadcast_to(self.numbers()[:COLUMNS], (3, COLUMNS))
            self.assertEqual(self.read_and_fill(view, -1), (list(range(COLUMNS)) * 3, 0))


class Current:
    """Makes a stream current, and gives its handle. Streams are kept, since a deleter may come late."""

    kept = []  # noqa: RUF012

    def __init__(self, scope, handle):
        self.scope, self.handle = scope, handle
        self.kept.append(scope)

    def __enter__(self):
        self.scope.__enter__()
        return self.handle

    def __exit__(self, *failure):
        self.scope.__exit__(*failure)


class PyTorch(WithLibrary, unittest.TestCase):
    library = torch
    more_cuts = ()
    address = staticmethod(torch.Tensor.data_ptr)
    bytes_in_use = staticmethod(torch.cuda.memory_allocated)

    def new_stream(self):
        stream = torch.cuda.Stream()
        return Current(torch.cuda.stream(stream), stream.cuda_stream)

    def numbers(self):
        return torch.arange(LEN, dtype=torch.int32, device="cuda")

    def dtypes(self):
        # A quantized tensor cannot be made by a view.
        found = {value for value in vars(torch).values() if isinstance(value, torch.dtype)}
        return [dtype for dtype in found if not str(dtype).startswith("torch.q")]


class CuPy(WithLibrary, unittest.TestCase):
    library = cupy
    more_cuts = (lambda x: x[::-1, ::-2],)

    def address(self, tensor):
        return tensor.data.ptr

    def bytes_in_use(self):
        return cupy.get_default_memory_pool().used_bytes()

    def new_stream(self):
        stream = cupy.cuda.Stream(non_blocking=True)
        return Current(stream, stream.ptr)

    def numbers(self):
        return cupy.arange(LEN, dtype=cupy.int32)

    def dtypes(self):
        return [cupy.dtype(code) for code in "?bhilBHILefdFD"]


class TwoPlugins(unittest.TestCase):
    def test_an_array_goes_back_and_forth_and_is_freed_once(self):
        array, frees = FIRST.create_counted(LEN), FIRST.frees()
        address = FIRST.address(array)
        for _ in range(5):
            FIRST.add_late(array, 1)
            array = SECOND.take(DEVICE, FIRST.give_away(array, SECOND.own_stream()), False)
            SECOND.add_late(array, 10)
            array = FIRST.take(DEVICE, SECOND.hand_back(array), False)
            self.assertEqual(SECOND.live_allocations(), 0)
        self.assertEqual((contents(FIRST, array), FIRST.address(array)), (counting(55), address))

        # Each now gives away what it took, so the last drop has a chain of owners to release.
        for giver, taker in [(FIRST, SECOND), (SECOND, FIRST)] * 2 + [(FIRST, SECOND)]:
            giver.add_late(array, 100)
            array = taker.take(DEVICE, giver.give_away(array, taker.own_stream()), False)
        self.assertEqual((contents(SECOND, array), FIRST.frees()), (counting(555), frees))
        SECOND.release(array)
        self.assertTrue(eventually(lambda: FIRST.live_allocations() + SECOND.live_allocations() == 0))
        self.assertEqual((FIRST.frees(), SECOND.frees()), (frees + 1, 0))

    def test_each_kind_can_be_leased_to_the_other(self):
        for kind in KINDS:
            with self.subTest(kind=kind):
                array = FIRST.create(kind, LEN)
                theirs = SECOND.take(kind, FIRST.lease(array, SECOND.own_stream(), COLUMNS, True), True)
                SECOND.add_late(theirs, 7)
                self.assertIsNone(contents(FIRST, array))
                SECOND.release(theirs)
                self.assertTrue(eventually(lambda array=array: contents(FIRST, array) is not None))
                self.assertEqual(contents(FIRST, array), counting(7))
                FIRST.release(array)


if __name__ == "__main__":
    unittest.main()
