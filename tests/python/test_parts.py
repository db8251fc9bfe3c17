"""Moving only some fields, views of device memory, and several symbols in one call."""

import gc
import re

import devsym
import numpy as np
import pytest
from devsym import Array, Inline, Pointer, _contexts, _create, field
from support import SCALE_ROWS, Node, Table, csr, fails, floats, lists, swap

DEVSYM_STAT_PAYLOAD_BYTES, DEVSYM_STAT_UPLOADED_BYTES = 1, 5


@devsym.struct
class Layer:
    rate: float
    weights: Array[np.float32]
    owner: "Net | None" = None


@devsym.struct
class Net:
    loss: float
    used: np.int32
    layers: list[Layer]
    image: Array[np.float32, 2] = None
    hits: Pointer[np.float32] = field(
        count="used", capacity=2, default_factory=lambda: floats(0, 0)
    )
    labels: Array[np.int32] = field(role="input", default=None)
    bias: Inline[np.float32] = field(length=2, default=(0, 0))
    work: Pointer[np.float32] = field(count=3, role="scratch")


def net():
    value = Net(0, 0, [Layer(1, floats(1, 2)), Layer(2, floats(3))])
    value.layers[1].owner = value
    return value


def state(value):
    return [value.loss, *((own.rate, own.weights.tolist()) for own in value.layers)]


CHANGE_ALL = "p->loss = 9; for (int i = 0; i < 2; i++) p->layers[i].rate = p->layers[i].weights[0] = 9;"
PARTS = [
    ("loss", [9, (1, [1, 2]), (2, [3])]),
    ("layers[0].weights", [0, (1, [9, 2]), (2, [3])]),
    ("layers[-1]", [0, (1, [1, 2]), (9, [9])]),
    ("layers", [0, (9, [9, 2]), (9, [9])]),
    (["layers[1].rate", "loss"], [9, (1, [1, 2]), (9, [3])]),
    ([], [0, (1, [1, 2]), (2, [3])]),
]


@pytest.mark.parametrize(("only", "expected"), PARTS)
def test_a_part_moves_alone(backend, only, expected):
    value = net()
    with backend.upload(value) as copy:
        backend.run(copy, CHANGE_ALL)
        copy.download(only=only)
        assert state(value) == expected
    value = net()
    with backend.upload(value) as copy:
        value.loss = 9
        for layer in value.layers:
            layer.rate = layer.weights[0] = 9
        copy.upload(stream=0, only=only)
        assert state(copy.download_copy()) == expected


def test_a_number_sends_only_its_bytes(backend):
    with backend.upload(Table(1, [np.zeros(1 << 20, np.float32)])) as copy:
        before = copy._context.stat(DEVSYM_STAT_UPLOADED_BYTES)
        copy.upload(only="scale")
        assert copy._context.stat(DEVSYM_STAT_UPLOADED_BYTES) - before == 4


def test_a_part_follows_its_count_or_says_why_not(backend):
    value = net()
    with backend.upload(value) as copy:
        backend.run(copy, "p->hits[p->used++] = 5; p->layers[0].weights.count = 1;")
        with fails("STATE", "hits has 1 elements on the device now"):
            copy.download(only="hits")
        copy.download(only=["hits", "used", "layers[0].weights"])
        assert lists([value.hits, value.layers[0].weights]) == [[5, 0], [1]]
        copy.download()


def test_a_part_refuses_pointers_that_changed_on_either_side(backend):
    value = net()
    with backend.upload(value) as copy:
        backend.run(copy, swap("p->layers[0].weights", "p->layers[1].weights"))
        for move in copy.upload, copy.download:
            with fails("STATE", r"layers\[0\].weights was moved by a kernel"):
                move(only="layers[0].weights")
        copy.download()
        value.layers[0].weights[0] = 7
        copy.upload(only="layers[0].weights")
        value.loss, value.layers[1].weights = 5, floats(8, 8)
        with fails("SHAPE", r"layers\[1\].weights changed on the host"):
            copy.upload(only=["loss", "layers"])
        assert state(copy.download_copy()) == [0, (1, [7]), (2, [1, 2])]


def test_a_converted_input_is_converted_again(backend):
    value = net()
    value.labels = [1, 2]
    with backend.upload(value) as copy:
        value.labels = [3, 4]
        copy.upload(only="labels")
        value.labels = [5]
        with fails("SHAPE", "labels has another shape"):
            copy.upload(only="labels")
        assert copy.download_copy().labels.tolist() == [3, 4]


def test_a_matrix_of_rows_moves_as_a_part(backend):
    table = Table(2, np.ones((2, 2), np.float32))
    with backend.upload(table) as copy:
        table.rows[1] = 3
        copy.upload(only="rows")
        backend.run(copy, SCALE_ROWS)
        copy.download(only="rows")
    assert table.rows.tolist() == [[2, 2], [6, 6]]


@pytest.mark.parametrize(
    ("only", "text"),
    [
        ("lost", "the struct itself has no field lost"),
        ("layers[2]", "layers has no item 2"),
        ("layers.rate", "layers has no field rate"),
        ("loss[0]", "loss is no struct or list"),
        ("layers[0].weights[1]", "layers[0].weights is no struct or list"),
        ("labels", "labels is an input"),
        ("work", "work is scratch"),
        ("a..b", "'a..b' is no path"),
        ("", "'' is no path"),
    ],
)
def test_a_bad_path_is_named(host, only, text):
    with pytest.raises(ValueError, match="^" + re.escape(text)):
        host.upload(net()).download(only=only)


# ---- Views ----


def test_views_show_the_device_and_write_to_it(backend):
    value = net()
    value.image = np.zeros((2, 3), np.float32)
    with backend.upload(value) as copy:
        backend.run(
            copy,
            CHANGE_ALL
            + "p->work[2] = p->bias[1] = p->image(1, 2) = 4; p->used = 1;"
            + swap("p->layers[0]", "p->layers[1]"),
        )
        on_device = copy.device
        views = [
            on_device.loss,
            on_device.image,
            on_device.work,
            on_device.bias,
            on_device.hits,
        ]
        views += [layer.weights for layer in on_device.layers]
        views += [on_device.layers[0].owner.used, on_device.labels]
        assert [backend.from_dlpack(view).tolist() for view in views] == [
            9, [[0, 0, 0], [0, 0, 4]], [0, 0, 4], [0, 4], [0], [9], [9, 2], 1, []
        ]  # fmt: skip
        assert on_device.layers[1].owner is None
        backend.from_dlpack(on_device.image)[0] = 1
        copy.download()
        assert value.image[0].tolist() == [1, 1, 1]
        with pytest.raises(AttributeError, match="device has no field lost"):
            _ = on_device.lost


def test_a_view_keeps_its_memory_and_its_result(backend):
    table = Table(2, [floats(1, 2), np.ones(1 << 16, np.float32)])
    context = _contexts.find_context(backend.name)
    backend.upload(np.int8(0)).close()
    before = context.stat(DEVSYM_STAT_PAYLOAD_BYTES)
    with backend.upload(table) as copy:
        rows = copy.device.rows
        small, large, scale = map(backend.from_dlpack, (*rows, copy.device.scale))
        backend.run(copy, SCALE_ROWS)
        copy.upload()
        with fails("STATE", "from before the last upload"):
            rows[0]
    del copy, rows
    with backend.upload(Table(7, [floats(7, 7), np.full(1 << 16, 7, np.float32)])):
        assert (small.tolist(), float(large.max()), float(scale)) == ([2, 4], 2, 2)
    del small, large, scale
    gc.collect()
    backend.upload(np.int8(0)).close()
    assert context.stat(DEVSYM_STAT_PAYLOAD_BYTES) == before


def test_scratch_survives_an_upload_beside_its_view(backend):
    with backend.upload(net()) as copy:
        view = backend.from_dlpack(copy.device.work)
        view[1] = 5
        copy.upload()
        backend.run(copy, "p->loss = p->work[1];")
        assert copy.download_copy().loss == view[1] == 5


def test_a_view_of_a_tensor_and_of_a_plain_array(backend):
    with backend.upload(Table(1, [backend.tensor(floats(3))])) as copy:
        assert backend.from_dlpack(copy.device.rows[0]).tolist() == [3]
    assert backend.from_dlpack(backend.upload(floats(1, 2)).device).tolist() == [1, 2]


@pytest.mark.parametrize(
    "fault",
    ["p->rows[0].count = 1 << 20", "p->rows[0].data = 0", "p->rows[0].count = -1"],
)
def test_a_view_of_a_wild_pointer_is_refused(backend, fault):
    with backend.upload(Table(1, [floats(1)])) as copy:
        backend.run(copy, f"{fault};")
        with fails("DEVICE_DATA"):
            copy.device.rows[0]


def test_a_symbol_is_a_tensor_of_its_structs_bytes(backend, live_symbols):
    with backend.upload(Table(1.5, [floats(1)])) as copy:
        tensor = backend.from_dlpack(copy)
    assert (tensor.shape, tensor[:4].view(np.float32).tolist()) == ((24,), [1.5])
    assert live_symbols() == 1
    del tensor
    assert live_symbols() == 0


# ---- Groups. Those of objects work as those of globals do, and need no GPU. ----


@devsym.struct
class Stack:
    items: Pointer[Node] = field(count="used", capacity=3)
    used: int = 0


@pytest.mark.parametrize("only", [["used", "items"], ["items", "used"]])
def test_a_part_has_the_items_that_its_own_count_adds(backend, only):
    stack = Stack([Node(1), Node(0), Node(0)], 1)
    with backend.upload(stack) as copy:
        backend.run(copy, "p->items[p->used++].key = 7;")
        copy.download(only=only)
        assert [own.key for own in stack.items] == [1, 7, 0]
        stack.used, stack.items[2].key = 3, 8
        copy.upload(only=only)
        assert [own.key for own in copy.download_copy().items] == [1, 7, 8]


def test_a_part_leaves_the_items_past_its_count_alone(backend):
    stack = Stack([Node(1), Node(0), Node(0)], 1)
    with backend.upload(stack) as copy:
        backend.run(copy, "p->items[0].key = 7;")
        stack.items[2] = Node(5)
        copy.download(only="items")
    assert [own.key for own in stack.items] == [7, 0, 5]


@pytest.mark.parametrize("only", [["offsets", "values"], ["values", "offsets"]])
def test_an_array_with_a_count_in_it_may_come_last_in_only(backend, only):
    matrix = csr()
    with backend.upload(matrix) as copy:
        backend.run(copy, "p->offsets[2] = 2; p->values[0] = 4;")
        copy.download(only=only)
    assert (matrix.offsets[2], matrix.values[0]) == (2, 4)


def test_a_part_has_all_of_a_list_that_one_sharer_counts(backend):
    @devsym.struct
    class Rows:
        active: list[Array[np.float32]]
        every: list[Array[np.float32]]

    @devsym.struct
    class Outer:
        rows: Rows

    rows = [floats(1), floats(2)]
    with backend.upload(Outer(Rows(rows, rows))) as copy:
        backend.run(copy, "p->rows.active.count = 1; p->rows.every[1][0] = 9;")
        copy.download(only="rows")
    assert lists(rows) == [[1], [9]]


@pytest.mark.parametrize("member", ["name", "words"])
def test_a_part_is_refused_if_a_kernel_moved_a_string_or_an_input(backend, member):
    @devsym.struct
    class Entry:
        name: str
        words: Array[np.float32] = field(role="input")

    @devsym.struct
    class Entries:
        entries: list[Entry]

    value = Entries([Entry("bob", floats(1, 1)), Entry("ann", floats(2))])
    with backend.upload(value) as copy:
        backend.run(copy, swap(f"p->entries[0].{member}", f"p->entries[1].{member}"))
        for move in copy.download, copy.upload:
            with fails("STATE", f"{member} was moved by a kernel"):
                move(only="entries")
        copy.download()
        copy.download(only="entries")


@pytest.mark.parametrize("way", ["whole", "part", "stream", "value"])
def test_a_count_that_was_refused_does_not_shorten_a_later_part(backend, way):
    @devsym.struct
    class Series:
        used: int
        data: Pointer[np.float32] = field(count="used")

    value = Series(3, floats(1, 2, 3))
    with backend.upload(value) as copy:
        if way == "stream":
            copy.download(stream=0)
        data, value.used = value.data, 1
        value.data = floats(0) if way == "part" else data
        with fails("SHAPE"):
            {
                "whole": copy.download,
                "part": lambda: copy.download(only=["used", "data"]),
                "stream": copy.wait,
                "value": lambda: copy.value,
            }[way]()
        value.used, value.data, data[:] = 3, data, 7
        copy.upload(only="data")
        assert copy.download_copy().data.tolist() == [7, 7, 7]


def group(backend, values):
    return _create.create_group(
        _contexts.find_context(backend.name), None, values, None, None
    )


def test_a_group_shares_arrays_and_frees_them_by_count(backend):
    shared = np.ones(1 << 16, np.float32)
    left, right = Table(2, [shared]), Table(3, [shared, floats(1)])
    context = _contexts.find_context(backend.name)
    backend.upload(np.int8(0)).close()
    before = context.stat(DEVSYM_STAT_PAYLOAD_BYTES)
    with group(
        backend,
        {"left": left, "right": right, "gain": np.float32(1), "bias": np.float32(2)},
    ) as both:
        for stream in None, 0:
            shared[0] = 1
            both.upload(stream)
            backend.run(both["left"], "p->rows[0][0] *= p->scale;")
            backend.run(both["right"], "p->rows[0][0] *= p->scale;")
            both.download(stream)
            both.wait()
            assert shared[0] == 6
        left.scale = 5
        both.upload(only=["left.scale", "gain"])
        assert both["left"].download_copy().scale == 5
        left.rows = None
        both["left"].close()
        assert (
            shared.nbytes
            < context.stat(DEVSYM_STAT_PAYLOAD_BYTES) - before
            < 2 * shared.nbytes
        )
        backend.run(both["right"], "p->rows[0][0]++;")
        both.download()
        assert (shared[0], both["bias"].host) == (7, 2)
    assert context.stat(DEVSYM_STAT_PAYLOAD_BYTES) == before
    with fails("STATE", "is closed"):
        both.upload()


def test_a_group_shares_structs_and_points_to_its_own(backend):
    tail = Node(3)
    second = Node(2, tail)
    first, third = Node(1, second), Node(4, tail)
    with group(
        backend, {"first": first, "second": second, "third": third}
    ) as all_three:
        backend.run(all_three["first"], "p->next->key += 10; p->next->next->key += 10;")
        backend.run(all_three["third"], "p->next->key += 10;")
        all_three.download()
        assert (second.key, tail.key) == (12, 23)
        all_three["third"].upload()
        with fails("STATE", "separate copies of one object"):
            all_three.download()
        backend.run(all_three["third"], "p->key = p->next->key = 0;")
        all_three["third"].download()
        all_three["second"].download()
        assert (third.key, tail.key) == (0, 23)
        all_three.upload()
        all_three.download()
    with pytest.raises(TypeError, match=r"^b\.key must be an integer"):
        group(backend, {"a": Node(1), "b": Node("2")})
