"""One module a file format. Each has `read(path, axes)` and `rewrite(source, target, change, axes)`."""
