"""Replace the functions of a Cython module, also for the other Cython modules that call them directly.

Those take C pointers from the module's `__pyx_capi__` as they are imported. ctypes' callbacks would swallow exceptions,
so each pointer leads to a few lines of C++.
"""

import ctypes
import re

from support.cupy_on_cpu.toolchain import library

# Py_BuildValue's code for each C type, and what Cython returns to signal an exception.
CODES = {"PyObject *": "O", "int": "i", "unsigned int": "I", "intptr_t": "l", "size_t": "k"}
FAILURES = {"PyObject *": "nullptr", "int": "-1", "intptr_t": "0"}
PRELUDE = """
#include <stddef.h>
#include <stdint.h>
struct PyObject;
extern "C" {
PyObject *PyObject_CallFunction(PyObject *, const char *, ...);
long PyLong_AsLong(PyObject *);
void Py_DecRef(PyObject *);
}
static long to_long(PyObject *number) {
  const long value = PyLong_AsLong(number);
  Py_DecRef(number);
  return value;
}
"""
THUNK = """
extern "C" {{
PyObject *target_{name};
{returned} call_{name}({parameters}) {{
  PyObject *result = PyObject_CallFunction(target_{name}, "({codes})"{arguments});
  return result ? {converted} : {failure};
}}
}}
"""

_signature_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)
_keep_for_ever = ctypes.PYFUNCTYPE(None, ctypes.py_object)(("Py_IncRef", ctypes.pythonapi))


def _thunk(name, signature):
    """None for a variable, or a function of types that are not in the tables."""
    if not (match := re.fullmatch(r"(.*?) ?\((.*?)(void|(, )?int __pyx_skip_dispatch.*)\)", signature)):
        return None
    returned, types = match[1], match[2].split(", ") if match[2] else []
    if returned not in FAILURES or not set(types) <= set(CODES):
        return None
    return THUNK.format(
        name=name,
        returned=returned,
        parameters=", ".join(f"{each} a{index}" for index, each in enumerate(types)),
        codes="".join(CODES[each] for each in types),
        arguments="".join(f", a{index}" for index in range(len(types))),
        converted="result" if returned == "PyObject *" else "to_long(result)",
        failure=FAILURES[returned],
    )


def _refusal(name):
    def refuse(*_, **__):
        raise NotImplementedError(f"{name} is not emulated")

    return refuse


def replace(module, functions):
    """The module's other calls into CUDA raise an error."""
    signatures = {name: _signature_of(capsule) for name, capsule in module.__pyx_capi__.items()}
    harmless = ("check_status", "get_build_version", "_getCUDAMajorVersion")
    thunks = {name: _thunk(name, each.decode()) for name, each in signatures.items() if name not in harmless}
    thunks = {name: text for name, text in thunks.items() if text}
    assert set(functions) & set(signatures) <= set(thunks)
    functions = {name: _refusal(f"{module.__name__}.{name}") for name in thunks} | functions
    built = library(PRELUDE + "".join(thunks.values()))
    _keep_for_ever((functions, signatures))
    vars(module).update(functions)
    for name in thunks:
        ctypes.c_void_p.in_dll(built, f"target_{name}").value = id(functions[name])
        module.__pyx_capi__[name] = _new_capsule(built[f"call_{name}"], signatures[name], None)
