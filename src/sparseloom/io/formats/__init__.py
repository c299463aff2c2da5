"""One module a file format, each with two functions over the stacks of `stack.py`.

`read(path, axes)` yields each series as a `Stack`, which can be read until the next one is asked for.
`rewrite(source, target, restore, axes, dtype, name)` copies the file with its planes restored, as `dtype` if that is
not None. `name` is the name that `target` will have in the end. Encoders get `files.open_checked(target)`, never the
path, since they can miss a full disk.
"""
