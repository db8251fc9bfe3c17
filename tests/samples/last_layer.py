"""Holds devsym's idea of DLPack to a real producer and consumer. Usage: last_layer.py LIBRARY"""

import sys
import unittest
import weakref

import numpy as np
from layer import LastLayer

LIBRARY = sys.argv.pop()
WEIGHTS, BIAS = np.ones((2, 3), np.float32), np.arange(2, dtype=np.float32)


class BeforeVersions:
    """A producer, or the go-between to a consumer, that knows only the older form."""

    def __init__(self, inner):
        self.inner, self.shape = inner, getattr(inner, "shape", None)

    def __dlpack__(self, stream=None):
        return self.inner.__dlpack__(stream=stream)

    def __dlpack_device__(self):
        return self.inner.__dlpack_device__()


def ones(*shape):
    return np.ones(shape, np.float32)


class NumPyTensors(unittest.TestCase):
    def setUp(self):
        self.layer = LastLayer(LIBRARY)
        self.addCleanup(self.layer.close)

    def test_the_older_form_both_ways(self):
        self.layer.run(BeforeVersions(ones(1, 3, 2, 2)), WEIGHTS, BIAS)
        self.assertEqual(np.from_dlpack(BeforeVersions(self.layer)).tolist(), [[3, 4]])

    def test_a_read_only_broadcast(self):
        self.layer.run(np.broadcast_to(np.float32(2), (1, 3, 5, 5)), WEIGHTS, BIAS)
        self.assertEqual(np.from_dlpack(self.layer).tolist(), [[6, 7]])

    def test_an_empty_batch(self):
        self.layer.run(ones(0, 3, 2, 2), WEIGHTS, BIAS)
        self.assertEqual(np.from_dlpack(self.layer).shape, (0, 2))

    def test_an_array_lives_exactly_as_long_as_its_adoption(self):
        for wrap in (lambda array: array), BeforeVersions:
            array = ones(1, 3, 2, 2)
            is_alive = weakref.ref(array)
            self.layer.adopt("activations", wrap(array))
            del array
            self.assertIsNotNone(is_alive())
            self.layer.adopt("activations", ones(1, 3, 2, 2))
            self.assertIsNone(is_alive())

    def test_a_refused_array_stays_with_its_owner(self):
        for dtype in "float64", "float16", "int32", "uint8", "complex64", "bool":
            array = np.zeros(3, dtype)
            references = sys.getrefcount(array)
            with self.assertRaisesRegex(RuntimeError, f"the tensor holds {dtype}"):
                self.layer.adopt("bias", array)
            self.assertEqual(sys.getrefcount(array), references)

    def test_an_array_global_refuses_a_strided_view(self):
        with self.assertRaisesRegex(RuntimeError, "stride of 2"):
            self.layer.adopt("bias", ones(6)[::2])


unittest.main()
