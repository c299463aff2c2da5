import numpy as np
import pytest
import tifffile
from PIL import Image

from sparseloom import denoise
from sparseloom.core.errors import InputError
from sparseloom.io.images import rewrite_image
from sparseloom.io.stack import Stack

VALUES = np.arange(2 * 6 * 7 * 5, dtype=np.uint16).reshape(2, 6, 7, 5)


def halved(stack):
    return lambda index: stack[index] / np.float32(2)


def test_an_array_is_a_stack_of_its_planes():
    stack = Stack.of_array(VALUES, "TYXC")
    assert (stack.axes, stack.shape, stack.plane_shape, len(stack)) == ("TC", (2, 5), (6, 7, 1), 10)
    assert (stack[1, 3][..., 0] == VALUES[1, :, :, 3]).all()
    assert [stack.number(index) for index in stack.indices()] == list(range(10))
    assert (np.stack(list(stack.restored_blocks(halved, np.float32))) == VALUES / 2).all()
    with pytest.raises(TypeError):  # fractions are never cut off in silence
        stack.restored(halved)


def test_another_dtype_is_written_or_refused_by_name(tmp_path):
    planes = VALUES[0].transpose(2, 0, 1)
    for name, save, load in [("a.npy", np.save, np.load), ("a.tif", tifffile.imwrite, tifffile.imread)]:
        save(tmp_path / name, planes)
        rewrite_image(tmp_path / name, tmp_path / "out" / name, halved, dtype=np.float32)
        np.testing.assert_array_equal(load(tmp_path / "out" / name), planes / np.float32(2), strict=True)
    Image.fromarray(planes[0]).save(tmp_path / "a.png")
    with pytest.raises(InputError, match=r"a\.png.*cannot hold float32"):
        rewrite_image(tmp_path / "a.png", tmp_path / "b.png", halved, dtype=np.float32)


def test_a_sample_that_is_taken_for_alpha_is_mentioned(caplog):
    denoise(VALUES[0, ..., :3], 0, axes="YXS")
    assert not caplog.text
    denoise(VALUES[0, ..., :4], 0, axes="YXS")
    assert "alpha" in caplog.text and "YXC" in caplog.text
