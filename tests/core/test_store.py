import json
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra import numpy as arrays
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from lamaudit.core.errors import InputError
from lamaudit.core.storage.store import Entry, MissingEntry, Store

TYPES = (
    arrays.floating_dtypes(endianness="=")
    | arrays.integer_dtypes(endianness="=")
    | arrays.unsigned_integer_dtypes(endianness="=")
    | arrays.boolean_dtypes()
)
ANY_ARRAY = arrays.arrays(TYPES, arrays.array_shapes(min_dims=0, min_side=0, max_side=4))
SMALL = Entry({"w": np.arange(3, dtype=np.float32), "on": np.array([True])}, {"seed": 7})


def same(left, right):
    return (left.dtype, left.shape, left.tobytes()) == (right.dtype, right.shape, right.tobytes())


@given(first=ANY_ARRAY, second=ANY_ARRAY)
def test_arrays_come_back_unchanged_here_and_through_safetensors(tmp_path_factory, first, second):
    store = Store(tmp_path_factory.mktemp("store"))
    stored = {"z/first": first, "transposed": second.T}
    store.write("cells/a", Entry(stored))
    for found in (
        store.read("cells/a").arrays,
        store.read("cells/a", mapped=True).arrays,
        load_file(store.path("cells/a")),
    ):
        assert found.keys() == stored.keys()
        assert all(same(found[name], stored[name]) for name in stored)


def test_meta_keeps_text_numpy_scalars_and_infinities(tmp_path):
    store = Store(tmp_path)
    store.write("a", Entry({}, {"name": 'é "x"\n', "steps": np.int64(3), "loss": np.inf}))
    assert store.read("a").meta == {"name": 'é "x"\n', "steps": 3, "loss": np.inf}


def test_a_file_cut_at_any_length_is_absent(tmp_path):
    store = Store(tmp_path)
    store.write("a", SMALL)
    whole = store.path("a").read_bytes()
    for content in [whole[:length] for length in range(len(whole))] + [whole + b"\0"]:
        store.path("a").write_bytes(content)
        assert not store.has("a") and not store.intact("a")
    with pytest.raises(MissingEntry, match="Repeat the command"):
        store.read("a")


@pytest.mark.parametrize("bit", [1, 2, 16, 128])
def test_a_flipped_bit_anywhere_is_never_read_as_other_content(tmp_path, bit):
    store = Store(tmp_path)
    store.write("a", SMALL)
    whole = store.path("a").read_bytes()
    # A larger version number is refused as newer, which the next test covers.
    version = whole.index(b'"1"') + 1
    for place in set(range(len(whole))) - {version}:
        store.path("a").write_bytes(
            whole[:place] + bytes([whole[place] ^ bit]) + whole[place + 1 :]
        )
        if store.intact("a"):
            found = store.read("a")
            assert found.meta == SMALL.meta and found.arrays.keys() == SMALL.arrays.keys()
            assert all(same(found.arrays[name], SMALL.arrays[name]) for name in SMALL.arrays)
        else:
            assert not store.has("a")


def test_a_newer_format_is_refused_and_kept(tmp_path):
    store = Store(tmp_path)
    notes = {"format": "2", "checksum": "another kind"}
    save_file({"w": np.zeros(2)}, store.path("a"), metadata=notes)
    with pytest.raises(InputError, match="newer lamaudit"):
        store.intact("a")
    assert store.path("a").exists()


def test_the_format_is_pinned(tmp_path):
    """If this fails, stores on users' disks no longer read: raise FORMAT instead."""
    store = Store(tmp_path)
    store.write("a", SMALL)
    with safe_open(store.path("a"), "np") as stored:
        notes = stored.metadata()
    assert notes == {
        "format": "1",
        "checksum": "f969c4d4e823e525b7382da0",
        "meta": json.dumps({"seed": 7}),
    }


def test_a_mapped_entry_is_not_copied_into_memory(tmp_path):
    store, table = Store(tmp_path), np.ones((80, 1 << 20), np.uint8)
    tracemalloc.start()
    store.write("a", Entry({"table": table}))
    found = store.read("a", mapped=True).arrays["table"]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < table.nbytes / 2 and found.shape == table.shape and not found.flags.writeable


@pytest.mark.parametrize("key", ["", "../a", "/a", "a//b", ".jobs/a", "a/../b"])
def test_a_key_cannot_leave_the_store(tmp_path, key):
    with pytest.raises(ValueError, match="not a store key"):
        Store(tmp_path).write(key, SMALL)


def test_a_failed_write_keeps_the_old_entry_and_leaves_nothing(tmp_path):
    store = Store(tmp_path)
    store.write("a", SMALL)
    with pytest.raises(TypeError, match="only numbers"):
        store.write("a", Entry({"names": np.array(["x"])}))
    assert store.read("a").meta == SMALL.meta and list(tmp_path.iterdir()) == [store.path("a")]
