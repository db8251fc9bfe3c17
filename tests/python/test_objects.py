"""The user's own objects and annotations, and inputs that are converted."""

import collections
import dataclasses
import enum
import pickle
import re
import types
from typing import Annotated, Final, NewType

import devsym
import numpy as np
import pytest
from devsym import Array, Inline, Pointer, field
from numpy.typing import NDArray
from support import SCALE_ROWS, Node, Table, Tensor, fails, floats, lists, swap

Frozen = dataclasses.make_dataclass("Frozen", ["scale", "rows"], frozen=True)
Named = collections.namedtuple("Named", ["scale", "rows"])


class WithMethods(Table):
    pass


class WithProperties:
    def __init__(self, scale, rows):
        self.scale, self.arrays = scale, rows

    @property
    def rows(self):
        return list(self.arrays)


@pytest.mark.parametrize(
    "make",
    [dict, collections.UserDict, types.SimpleNamespace, WithMethods, WithProperties],
)
def test_any_object_with_the_fields(backend, make):
    row = floats(1, 2)
    value = make(scale=2, rows=[row])
    with backend.upload(value, type=Table) as copy:
        backend.run(copy, SCALE_ROWS + "p->scale = 5;", Table)
        copy.download()
        assert type(copy.download_copy()) is Table
    assert row.tolist() == [2, 4]
    assert (value["scale"] if hasattr(value, "keys") else value.scale) == 5


@pytest.mark.parametrize(
    "make", [Frozen, Named, lambda **own: types.MappingProxyType(own)]
)
def test_an_immutable_object_gets_its_arrays_and_reports_its_numbers(backend, make):
    row = floats(1)
    with backend.upload(make(scale=2, rows=(row,)), type=Table) as copy:
        backend.run(copy, SCALE_ROWS, Table)
        copy.download()
        backend.run(copy, SCALE_ROWS + "p->scale = 5;", Table)
        for _ in range(2):
            with fails("DEVICE_DATA", "^scale keeps its old value.*cannot be set"):
                copy.download()
        assert (row[0], copy.download_copy().scale) == (4, 5)


def test_a_pointer_that_an_object_cannot_take_is_reported_until_an_upload(backend):
    with backend.upload(Named(1, (floats(1), floats(2))), type=Table) as copy:
        backend.run(copy, swap("p->rows[0]", "p->rows[1]"), Table)
        for _ in range(2):
            with fails("DEVICE_DATA", "^rows keeps its old value"):
                copy.download()
        copy.upload()
        copy.download()


def test_a_property_may_give_a_new_view_but_not_a_new_copy(backend):
    @devsym.struct
    class Column:
        values: Array[np.float32]

    memory = floats(1, 2)
    viewing = type("Viewing", (), {"values": property(lambda _: memory[:])})
    copying = type("Copying", (), {"values": property(lambda _: memory.copy())})
    with backend.upload(viewing(), type=Column) as copy:
        backend.run(copy, "p->values[1] = 7;", Column)
        copy.download()
    assert memory.tolist() == [1, 7]
    with backend.upload(copying(), type=Column) as copy, fails("SHAPE", "values"):
        copy.download()


def copying(value, copy_of, *, can_set=True):
    """An object whose property `it` gives copies of what it keeps in `kept`."""

    def set_it(self, new):
        self.kept = np.array(new) if isinstance(value, np.ndarray) else list(new)

    it = property(lambda self: copy_of(self.kept), set_it if can_set else None)
    return type("Copying", (), {"kept": value, "it": it})()


@devsym.struct
class InlinePair:
    it: Inline[np.float64] = field(length=2)


@devsym.struct
class ListOfFloats:
    it: list[float]


@pytest.mark.parametrize("only", [None, "it"])
@pytest.mark.parametrize(
    ("cls", "value", "copy_of"),
    [
        (InlinePair, np.array([0, np.nan]), np.copy),
        (ListOfFloats, [0.0, np.nan], list),
        (ListOfFloats, np.array([0, np.nan]), list),
        (ListOfFloats, np.array([0, np.nan]), np.ndarray.tolist),
    ],
)
def test_a_property_that_copies_gets_results_by_its_setter(
    backend, cls, value, copy_of, only
):
    owner = copying(value, copy_of)
    with backend.upload(owner, type=cls) as copy:
        for turn in 1, 2:
            backend.run(copy, "p->it[0]++;", cls)
            for _ in range(2):
                copy.download(only=only)
                assert owner.kept[0] == turn
    with backend.upload(copying(value, copy_of, can_set=False), type=cls) as copy:
        copy.download(only=only)
        backend.run(copy, "p->it[0]++;", cls)
        for _ in range(2):
            with fails("DEVICE_DATA", "^it keeps its old value.*cannot be set"):
                copy.download(only=only)


def test_a_list_that_the_host_replaced_by_an_equal_one_gets_its_results(backend):
    table = Table(1, [floats(1), floats(2)])
    with backend.upload(table) as copy:
        table.rows = list(table.rows)
        backend.run(copy, swap("p->rows[0]", "p->rows[1]"))
        copy.download()
    assert lists(table.rows) == [[2], [1]]


@pytest.mark.parametrize("kind", ["numpy", "pandas"])
def test_a_column_of_strings_is_compared_by_value(backend, kind):
    @devsym.struct
    class Names:
        it: list[str]

    make = np.array if kind == "numpy" else pytest.importorskip("pandas").Series
    names = Names(make(["aa", "bb"]))
    with backend.upload(names) as copy:
        copy.download()
        copy.upload(only="it")
        names.it[0] = "cc"
        with fails("SHAPE", "^it changed on the host"):
            copy.upload(only="it")


def test_a_subclass_needs_no_type_unless_it_adds_fields(host):
    @dataclasses.dataclass
    class Wider(Table):
        extra: int

    assert host.upload(WithMethods(3, [])).download_copy().scale == 3
    with pytest.raises(TypeError, match="Wider adds the field extra to Table"):
        host.upload(Wider(1, [], 2))


def test_a_missing_field_is_named(host):
    with pytest.raises(
        TypeError,
        match='^next must be a Node or None, not dict, which has no key "next"',
    ):
        host.upload(Node(1, {"key": 2}))


def test_a_scipy_matrix(backend):
    @devsym.struct
    class Matrix:
        nnz: int
        indptr: Array[np.int32]
        data: Pointer[np.float64] = field(count="nnz")

    matrix = pytest.importorskip("scipy.sparse").eye(3, format="csr")
    with backend.upload(matrix, type=Matrix) as copy:
        backend.run(copy, "p->data[p->indptr[2]] = 7;", Matrix)
        copy.download()
    assert matrix.diagonal().tolist() == [1, 1, 7]


# ---- Annotations ----


class Mode(enum.Enum):
    FAST = 1
    BACK = -2


@devsym.struct
@dataclasses.dataclass(frozen=True)
class Cell:
    weights: NDArray[np.float32]


@devsym.struct
@dataclasses.dataclass
class Mesh:
    mode: Mode
    steps: Final[NewType("Steps", int)]
    rate: Annotated[float, "a second"]
    cells: list[Cell]
    costs: list[float]
    modes: tuple[Mode, ...] = ()
    label: object = field(role="host", default=None)


def test_ordinary_annotations_keep_their_classes(backend):
    costs = [1.0, 2.0]
    mesh = Mesh(Mode.FAST, 1, 1, [Cell(floats(1))], costs, (Mode.FAST,), label={"a"})
    kernel = "p->modes[0] = p->mode = Mode::BACK; p->steps++; p->rate++; p->costs[1]++; p->cells[0].weights[0]++;"
    with backend.upload(mesh) as copy:
        backend.run(copy, kernel)
        copy.download()
        for result in mesh, copy.download_copy():
            assert (result.mode, result.modes, result.label) == (
                Mode.BACK,
                [Mode.BACK],
                {"a"},
            )
            numbers = [result.steps, result.rate, *result.costs]
            assert [(type(own), own) for own in numbers] == [
                (int, 2),
                (float, 2),
                (float, 1),
                (float, 3),
            ]
            assert result.cells[0].weights[0] == 2
        backend.run(copy, "p->mode = 9;")
        with fails("DEVICE_DATA", "mode .* is 9 on the device, which is no Mode"):
            copy.download()
    assert mesh.costs is costs
    assert "label" not in devsym.declare(Mesh)


@pytest.mark.parametrize("mode", [3, enum.IntEnum("Other", "FAST").FAST])
def test_a_value_of_no_member_is_refused(host, mode):
    with pytest.raises((TypeError, ValueError), match="^mode .*Mode"):
        host.upload(Mesh(mode, 1, 1, [], []))


FLOAT4 = np.dtype([(axis, np.float32) for axis in "xyzw"])
SPARSE = np.dtype(
    {
        "names": ["id", "box", "tag"],
        "formats": ["i2", ("f8", (2, 2)), "S3"],
        "offsets": [4, 16, 48],
        "itemsize": 64,
    }
)


@devsym.struct
class Records:
    steps: np.int32
    wind: FLOAT4
    one: SPARSE
    many: Array[SPARSE]


def test_structured_dtypes(backend):
    many, winds = np.zeros(2, SPARSE), np.zeros(2, FLOAT4)
    records = Records(0, winds[1], (7, [[1, 2], [3, 4]], b"ab"), many)
    kernel = """float4 wind = p->wind; wind.w = p->one.box[1][0]; p->wind = wind;
        p->many[1] = p->one; p->one.id++;"""
    with backend.upload(records) as copy:
        backend.run(copy, kernel)
        copy.download()
        copy.upload()
        assert copy.download_copy().one["id"] == 8
    assert winds.tolist() == [(0, 0, 0, 0), (0, 0, 0, 3)]
    assert (many["id"].tolist(), many["tag"][1], records.one["id"]) == (
        [0, 7],
        b"ab",
        8,
    )


def test_a_structured_array_needs_no_type(host):
    many = np.zeros(2, SPARSE)
    many["id"] = 1, 2
    assert host.upload(many).download_copy()["id"].tolist() == [1, 2]
    assert host.upload(many[1]).download_copy()["id"] == 2


def define(source, names=None):
    names = (
        {"__name__": "__main__", "devsym": devsym, "np": np} if names is None else names
    )
    exec(f"from __future__ import annotations\n{source}", names)  # noqa: S102
    return names


MUTUAL = """
@devsym.struct
class A:
    b: B | None
    x: real
@devsym.struct
class B:
    a: A | None
    y: real
"""


def test_annotations_mean_what_they_did_when_the_class_was_made():
    names = define("real = np.float32" + MUTUAL)
    first = names["A"]
    define("real = np.float64" + MUTUAL + "real = np.int8", names)
    assert re.findall(r"(\w+) [xy];", devsym.declare(first)) == ["float"] * 2
    assert re.findall(r"(\w+) [xy];", devsym.declare(names["A"])) == ["double"] * 2


def test_local_classes_name_each_other_and_their_functions_arguments():
    body = MUTUAL.replace("\n", "\n    ")
    make = define(f"def make(real):{body}return A")["make"]
    assert "short y;" in devsym.declare(make(np.dtype("i2")))


def test_a_class_is_pickled_without_its_modules_globals(host):
    cloudpickle = pytest.importorskip("cloudpickle")
    names = define(
        "real = np.float32; large = np.ones(10**6)"
        + MUTUAL
        + """
@devsym.struct
class Early:
    x: Late
Late = np.int8
"""
    )
    value = names["A"](names["B"](None, 2), 1)
    host.upload(value).close()
    pickled = cloudpickle.dumps((value, names["Early"]))
    assert len(pickled) < 20_000
    value, early = pickle.loads(pickled)
    assert host.upload(value).download_copy().b.y == 2
    assert devsym.dtype(early).itemsize == 1


def test_the_repr_of_a_graph_ends():
    @devsym.struct
    class Pair:
        left: "Pair | None"
        right: "Pair | None"

    chain, dense = None, None
    for key in range(5000):
        chain, dense = Node(key, chain), Pair(dense, dense)
    assert len(repr(chain)) < 1000 and len(repr(dense)) < 30_000
    assert repr(Node(1, Node(2))) == "Node(key=1, next=Node(key=2, next=None))"


# ---- Inputs ----

GRID = np.arange(6, dtype=np.float32).reshape(2, 3)


def holder_of(annotation):
    body = {"__annotations__": {"it": annotation}, "it": field(role="input")}
    return devsym.struct(type("In", (), body))


@pytest.mark.parametrize(
    "value",
    [
        [1, 2.5],
        range(3),
        np.arange(3),
        GRID.T,
        GRID[:, 1],
        GRID.astype(">f8"),
        Tensor(GRID.T),
        [],
        [[1, 2]],
    ],
)
def test_an_input_is_converted(backend, value):
    expected = np.ravel(getattr(value, "array", value)).tolist()
    with backend.upload(holder_of(Array[np.float32])(value)) as copy:
        assert copy.download_copy().it.tolist() == expected
        copy.download()
        assert copy.host.it is value


@pytest.mark.parametrize(
    ("number", "value", "text"),
    [
        (np.int32, [1.5], "has a value that int32 cannot hold"),
        (np.int32, np.array([2**31]), "has a value that int32 cannot hold"),
        (np.uint8, [-1], "has a value that uint8 cannot hold"),
        (np.int64, [2**63, -1], "has a value that int64 cannot hold"),
        (np.int64, np.array([np.nan]), "has a value that int64 cannot hold"),
        (bool, [2], "has a value that bool cannot hold"),
        (np.float32, [1e300], "has a value that float32 cannot hold"),
        (np.float32, [2**24 + 1], "has a value that float32 cannot hold"),
        (np.float32, [0.5, -(2**24) - 1], "has a value that float32 cannot hold"),
        (np.float64, [0.5, 2**53 + 1], "has a value that float64 cannot hold"),
        (np.float64, np.array([2**63 - 1]), "has a value that float64 cannot hold"),
        (np.float64, [10**23], "has a value that float64 cannot hold"),
        (np.float16, np.int16([2049]), "has a value that float16 cannot hold"),
        (np.complex64, [1j, 2**24 + 1], "has a value that complex64 cannot hold"),
        (FLOAT4, [(0, 0, 0, 2**24 + 1)], "has a value that float32 cannot hold"),
        (np.float32, [1j], "holds complex128, whose imaginary"),
        (np.float32, ["1"], "holds <U1"),
        (np.float32, [1, None], "holds a NoneType"),
        (np.float32, [[1], [2, 3]], "cannot be converted"),
        (np.float32, {1, 2}, "must be an array or a list"),
        (np.float32, np.ma.array([1.0], mask=[1]), "is a masked array"),
        (np.float32, [np.ma.array([1.0], mask=[1])], "is a masked array"),
        (FLOAT4, np.zeros(1, "f4,f4,f4,f4"), "holds .* has no field w"),
    ],
)
def test_a_conversion_changes_no_value(host, number, value, text):
    with pytest.raises((TypeError, ValueError), match=f"^it {text}"):
        host.upload(holder_of(Array[number])(value))


@pytest.mark.parametrize("number", [np.float32, np.float64, np.complex64])
def test_large_integers_that_fit_and_large_floats_are_converted(host, number):
    for value in (
        np.array([-(2**63), 2**24]),
        [2**60, np.array(0.5), 2.0**24 + 1, np.inf],
    ):
        copy = host.upload(holder_of(Array[number])(value)).download_copy()
        assert copy.it.tolist() == np.array(value, number).tolist()


@pytest.mark.parametrize(
    ("number", "bits"),
    [(np.float16, 11), (np.float32, 24), (float, 53), (np.complex64, 24)],
)
def test_an_integer_in_a_floating_point_field_is_never_rounded(host, number, bits):
    for fits in 2**bits + 2, np.array(2.0**bits + 2):
        assert host.upload(fits, type=number).download_copy() == fits
    odd = 2**bits + 1
    for annotation, value in (
        (number, odd),
        (number, np.int64(odd)),
        (list[number], [odd]),
        (Inline[number], [0.5, odd]),
    ):
        with pytest.raises(ValueError, match=f"is {odd}, which .* cannot hold exactly"):
            host.upload(value, type=annotation)


def test_an_array_of_an_enum_takes_members(backend):
    members = [Mode.FAST, Mode.BACK]
    for annotation, value in (
        (Array[Mode], members),
        (Array[Mode], np.array(members)),
        (Array[Mode, 2], [members]),
    ):
        with backend.upload(holder_of(annotation)(value)) as copy:
            assert copy.download_copy().it.ravel().tolist() == [1, -2]
    for stranger in 3, enum.IntEnum("Other", "FAST").FAST:
        with pytest.raises((TypeError, ValueError), match="^it .*Mode"):
            backend.upload(holder_of(Array[Mode])([stranger]))

    @devsym.struct
    class Modes:
        it: Array[Mode]

    with backend.upload(Modes(members)) as copy:
        backend.run(copy, "p->it[0] = Mode::BACK;")
        copy.download()
    assert members == [Mode.BACK, Mode.BACK]


def test_records_are_converted_by_name(host):
    backwards = np.array([(4, 3, 2, 1)], [(axis, "f8") for axis in "wzyx"])
    for value in backwards, [(1, 2, 3, 4)]:
        copy = host.upload(holder_of(Array[FLOAT4])(value)).download_copy()
        assert copy.it.tolist() == [(1, 2, 3, 4)]


def test_pandas_columns(backend):
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame({"it": [1, 2]})
    copy = backend.upload(frame, type=holder_of(Array[np.float32]))
    copy.download()
    assert copy.download_copy().it.tolist() == [1, 2]
    with pytest.raises(ValueError, match="^it has nulls"):
        backend.upload(holder_of(Array[np.float32])(pandas.array([1, None])))
    rows = pandas.Series([floats(1), floats(2, 3)])
    with backend.upload(Table(2, rows)) as copy:
        backend.run(copy, SCALE_ROWS)
        copy.download()
    assert lists(rows) == [[2], [4, 6]]


class Column:
    """Like a pandas column, it has only __array__, and an edit gives it other memory."""

    def __init__(self, values):
        self.values = np.array(values)

    def __array__(self, dtype=None, copy=None):
        return self.values

    def __setitem__(self, index, value):
        self.values = self.values.copy()
        self.values[index] = value


@pytest.mark.parametrize("kind", ["plain", "float64", "Float64", "float64[pyarrow]"])
def test_a_column_is_taken_as_read_only(backend, kind):
    @devsym.struct
    class Values:
        it: Array[np.float64]

    if kind == "plain":
        column = Column([1.0, 2])
    else:
        pytest.importorskip("pyarrow")
        column = pytest.importorskip("pandas").Series([1, 2], dtype=kind)
    with backend.upload(Values(column)) as copy:
        for only in None, "it":
            copy.download(only=only)
            copy.upload(only=only)
        assert copy.download_copy().it.tolist() == [1, 2]
        backend.run(copy, "p->it[0] = 5;")
        for only in None, "it":
            with fails("DEVICE_DATA", "read-only"):
                copy.download(only=only)
        assert np.asarray(column).tolist() == [1, 2]
        column[1] = 7
        try:
            copy.upload(only="it")  # which works if the edit was made in place
        except devsym.Error as error:
            assert str(error).startswith("it changed on the host")
        else:
            assert copy.download_copy().it.tolist() == [1, 7]
    with pytest.raises(TypeError, match="^it holds int64, not float64"):
        backend.upload(Values(Column([1])))


@pytest.mark.parametrize("number", [np.float32, np.float64])
@pytest.mark.parametrize("edited", [[[7.0], [8.0, 9.0]], [[1.0, 2.0], [3.0]]])
def test_only_never_sends_the_old_rows_of_an_edited_column(backend, number, edited):
    pandas, pa = pytest.importorskip("pandas"), pytest.importorskip("pyarrow")
    dtype = pandas.ArrowDtype(pa.list_(pa.float64()))
    column = pandas.Series([[1.0], [2.0, 3.0]], dtype=dtype)
    with backend.upload(holder_of(Array[Array[number]])(column)) as copy:
        copy.upload(only="it")
        column.iloc[:] = pandas.array(edited, dtype=dtype)
        copy.download()
        with fails("SHAPE", "^it changed on the host"):
            copy.upload(only="it")
        copy.upload()
        assert lists(copy.download_copy().it) == edited


def test_only_never_sends_an_old_export_that_was_a_copy(backend):
    class Copied(Tensor):
        def __dlpack__(self, *, stream=None, **options):
            return self.array.__dlpack__(**options | {"copy": True})

    tensor = Copied(floats(1))
    with backend.upload(holder_of(Array[np.float32])(tensor)) as copy:
        copy.upload(only="it")
        tensor.array[0] = 2
        with fails("SHAPE", "^it changed on the host"):
            copy.upload(only="it")


def test_a_jax_array_on_the_cpu_is_read_only(host, monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jax = pytest.importorskip("jax")
    frozen = jax.device_put(floats(1), jax.devices("cpu")[0])
    with host.upload(Table(2, [frozen])) as copy:
        host.run(copy, SCALE_ROWS)
        with fails("DEVICE_DATA", "read-only"):
            copy.download()
    assert frozen.tolist() == [1]


def test_pytorch_tensors_on_the_cpu(backend):
    torch = pytest.importorskip("torch")
    weight = torch.nn.Parameter(torch.ones(2, 3).T)
    with backend.upload(Table(2, [weight])) as copy:
        backend.run(copy, SCALE_ROWS)
        copy.download()
        assert weight.sum() == 12
        weight.data = torch.ones(6)
        with fails("SHAPE", r"rows\[0\] changed"):
            copy.download()
    converted = holder_of(Array[np.float32])(torch.tensor(GRID).T.bfloat16())
    assert backend.upload(converted).download_copy().it.tolist() == [0, 3, 1, 4, 2, 5]
    for lazy in torch.tensor([1j]).conj(), torch.tensor([1j]).conj().imag:
        with pytest.raises(ValueError, match="other signs"):
            backend.upload(
                lazy, type=Array[np.complex64 if lazy.is_complex() else np.float32]
            )
    with pytest.raises(ValueError, match="cannot be exported"):
        backend.upload(Table(1, [torch.eye(2).to_sparse()]))


def test_a_permuted_tensor_counts_in_memory_order_unless_its_shape_matters(backend):
    @devsym.struct
    class Matrix:
        values: Pointer[np.float32] = field(count="3 * 2")

    tensor = backend.tensor(GRID)
    tensor = tensor.T if hasattr(tensor, "T") else type(tensor)(tensor.array.T)
    with backend.upload(Table(0, [tensor])) as copy:
        backend.run(copy, "p->scale = p->rows[0][1];")
        assert copy.download_copy().scale == 1
    for value, annotation in (
        (Matrix(tensor), None),
        (tensor, Array[np.float32, 2]),
        (holder_of(Array[np.float32])(tensor), None),
    ):
        with pytest.raises(ValueError, match="not C-contiguous"):
            backend.upload(value, type=annotation)


# ---- Rows without an object each ----


def test_a_matrix_gives_rows(backend):
    table = Table(2, GRID.copy())
    with backend.upload(table) as copy:
        backend.run(copy, SCALE_ROWS)
        copy.download()
        assert (
            table.rows.tolist()
            == lists(copy.download_copy().rows)
            == (2 * GRID).tolist()
        )
        backend.run(copy, swap("p->rows[0]", "p->rows[1]"))
        for _ in range(2):
            with fails("DEVICE_DATA", "whose rows a kernel moved or resized"):
                copy.download()


def test_a_matrix_on_the_device_gives_rows(backend):
    tensor = backend.tensor(GRID)
    with backend.upload(Table(2, tensor)) as copy:
        backend.run(copy, SCALE_ROWS)
        copy.download()
        assert backend.read(copy.download_copy().rows[1]) == [6, 8, 10]


def test_an_array_of_three_dimensions_gives_lists_of_rows(host):
    cube = np.stack([GRID, GRID + 6])
    with host.upload(cube, type=Array[Array[Array[np.float32]]]) as copy:
        copy.download()
        assert [lists(rows) for rows in copy.download_copy()] == cube.tolist()


def test_arrow_columns(backend):
    pa = pytest.importorskip("pyarrow")
    rows = [[1.0], [], [2.0, 3.0], [4.0]]
    column = pa.array(rows, pa.list_(pa.float32()))
    pairs = pa.array([[0, 0], [1, 2], [3, 4]], pa.list_(pa.float32(), 2))
    for value in (
        column,
        column[2:],
        column[:0],
        column.cast(pa.large_list(pa.float32())),
        pa.chunked_array([column[1:], column[:0], column]),
        pairs[1:],
        pa.array([None, [1.0]], column.type)[1:],
    ):
        with backend.upload(Table(2, value)) as copy:
            copy.download()
            assert lists(copy.download_copy().rows) == value.to_pylist()
    with backend.upload(Table(2, column)) as copy:
        backend.run(copy, SCALE_ROWS)
        with fails("DEVICE_DATA", "read-only"):
            copy.download()
    with backend.upload(Table(2, [column.values])) as copy:
        backend.run(copy, SCALE_ROWS)
        with fails("DEVICE_DATA", "read-only"):
            copy.download()
    assert column.to_pylist() == rows
    converted = holder_of(Array[Array[np.float32]])(pa.array(rows))
    assert lists(backend.upload(converted).download_copy().it) == rows
    for value, text in (
        (pa.array([None], column.type), "has nulls"),
        (pa.array([[None]], column.type), "has nulls"),
        (pa.array(rows), "holds float64, not float32"),
        (pa.array([["a"]]), "is an Arrow column, but not of lists"),
    ):
        with pytest.raises((TypeError, ValueError), match=f"^rows {text}"):
            backend.upload(Table(1, value))


def test_inline_lists_of_pointers(backend):
    @devsym.struct
    class Quad:
        key: np.int32
        children: Inline["Quad | None"] = field(length=2, default=(None, None))

    leaf = Quad(2)
    root = Quad(1, [leaf, None])
    with backend.upload(root) as copy:
        backend.run(
            copy, swap("p->children[0]", "p->children[1]") + "p->children[1]->key++;"
        )
        for _ in range(2):
            copy.download()
            assert (root.children, leaf.key, leaf.children) == (
                [None, leaf],
                3,
                (None, None),
            )


@pytest.mark.parametrize("role", [None, "output"])
def test_fields_with_one_tuple_get_their_own_results(backend, role):
    @devsym.struct
    class Particle:
        position: tuple[float, ...] = field(default=(0.0, 0.0), role=role)

    @devsym.struct
    class World:
        particles: list[Particle]

    world = World([Particle(), Particle(), Particle()])
    with backend.upload(world) as copy:
        backend.run(
            copy, "for (int i = 0; i < 3; i++) p->particles[i].position[0] += i + 1;"
        )
        copy.download()
    assert [own.position[0] for own in world.particles] == [1, 2, 3]


def test_the_fields_of_a_record_array_are_no_attributes_of_numpy(backend):
    @devsym.struct
    class Item:
        size: float
        name: Inline[str] = field(length=8)

    @devsym.struct
    class Shelf:
        items: Inline[Item] = field(length=2)

    records = np.rec.array([(10.0, b"ten"), (20.0, b"twenty")], devsym.dtype(Item))
    with backend.upload(Shelf(records)) as copy:
        items = copy.download_copy().items
    assert [(own.size, own.name) for own in items] == [(10, "ten"), (20, "twenty")]


@devsym.struct
class Document:
    score: int
    words: Array[np.float32] = field(role="input")


@devsym.struct
class Corpus:
    documents: list[Document]


@pytest.mark.parametrize("words", [floats(1), floats(1, 1), [1, 1, 1]])
def test_an_input_array_moves_with_its_struct_in_a_sort(backend, words):
    other = floats(2)
    corpus = Corpus([Document(2, other), Document(1, words)])
    with backend.upload(corpus) as copy:
        backend.run(
            copy,
            swap("p->documents[0]", "p->documents[1]")
            + "p->documents[1].words[0] = 9;",
        )
        copy.download()
    first, second = corpus.documents
    assert (first.score, second.score, other[0]) == (1, 2, 2)
    assert first.words is words and second.words is other


@pytest.mark.parametrize("only", [None, "documents"])
def test_a_kernel_that_uses_up_an_input_leaves_the_hosts_whole(backend, only):
    words = floats(1, 2, 3)
    corpus = Corpus([Document(0, words)])
    with backend.upload(corpus) as copy:
        for count in 2, 0:
            backend.run(
                copy, f"p->documents[0].score++; p->documents[0].words.count = {count};"
            )
            copy.download(only=only)
            assert corpus.documents[0].words is words
        copy.upload(only=only)
        (fresh,) = copy.download_copy().documents
    assert (fresh.score, fresh.words.tolist()) == (2, [1, 2, 3])


def test_inputs_that_start_at_one_address_move_in_a_sort(backend):
    words = floats(1, 2, 3)
    corpus = Corpus([Document(1, words[:1]), Document(3, words), Document(0, floats())])
    with backend.upload(corpus) as copy:
        for other, scores in (1, [3, 1, 0]), (2, [0, 1, 3]):
            backend.run(copy, swap("p->documents[0]", f"p->documents[{other}]"))
            copy.download()
            assert [own.score for own in corpus.documents] == scores
            assert [len(own.words) for own in corpus.documents] == scores


def test_an_input_that_the_host_replaced_or_a_kernel_cleared_stays(backend):
    cleared, batch = floats(3), floats(9)
    corpus = Corpus(
        [Document(0, floats(1)), Document(0, floats(2)), Document(0, cleared)]
    )
    with backend.upload(corpus) as copy:
        clear = "p->documents[2].words.data = 0; p->documents[2].words.count = 0;"
        backend.run(copy, swap("p->documents[0]", "p->documents[1]") + clear)
        corpus.documents[0].words = batch
        for _ in range(2):
            copy.download()
            assert lists(own.words for own in corpus.documents) == [[9], [1], [3]]


def test_masks_and_nulls_are_refused_at_any_depth(host):
    column = types.SimpleNamespace(null_count=1)  # as in Arrow
    table = types.SimpleNamespace(num_columns=1, columns=[column])
    with pytest.raises(TypeError, match="words is a masked array"):
        host.upload(Document(0, [[np.ma.array([1.0], mask=[1])]]))
    for words in table, [column], [(column,)]:
        with pytest.raises(ValueError, match="words has nulls"):
            host.upload(Document(0, words))


def test_a_data_frame_with_nulls_is_refused(host):
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame({"a": pandas.array([1, None], dtype="Float32")})
    with pytest.raises(ValueError, match="words has nulls"):
        host.upload(Document(0, frame))
