// The part of Python's stable ABI that the library calls. It is found in the running process, so the build needs no
// Python, and one library serves every release from 3.10 on.
#pragma once

#include <dlfcn.h>
#include <sys/types.h>

#include <memory>
#include <type_traits>

namespace anywarp::python {

struct Object;

struct MethodDef {
  const char* name;
  void* function;
  int flags;
  const char* doc;
};

struct GetSetDef {
  const char* name;
  Object* (*get)(Object*, void*);
  void* set;
  const char* doc;
  void* closure;
};

struct MemberDef {
  const char* name;
  int type;
  ssize_t offset;
  int flags;
  const char* doc;
};

inline constexpr int kTakesArrayAndKeywords = 0x82;  // METH_FASTCALL | METH_KEYWORDS
inline constexpr int kTakesOneObject = 8;            // METH_O
inline constexpr int kTakesArray = 0x80;             // METH_FASTCALL
inline constexpr int kMembersSlot = 72;              // Py_tp_members

#define AW_PYTHON(name, ...) \
  std::add_pointer_t<__VA_ARGS__> name = reinterpret_cast<std::add_pointer_t<__VA_ARGS__>>(dlsym(RTLD_DEFAULT, #name))

// NOLINTBEGIN(readability-identifier-naming): Python's own names
struct Abi {
  AW_PYTHON(PyEllipsis_Type, Object);
  AW_PYTHON(PyFloat_Type, Object);
  AW_PYTHON(PyLong_Type, Object);
  AW_PYTHON(PySlice_Type, Object);
  AW_PYTHON(PyTuple_Type, Object);
  AW_PYTHON(Py_BuildValue, Object*(const char*, ...));
  AW_PYTHON(Py_DecRef, void(void*));
  AW_PYTHON(Py_IncRef, void(Object*));
  AW_PYTHON(Py_IsInitialized, int());
  AW_PYTHON(PyCapsule_GetPointer, void*(void*, const char*));
  AW_PYTHON(PyCapsule_IsValid, int(void*, const char*));
  AW_PYTHON(PyCFunction_NewEx, Object*(MethodDef*, Object*, Object*));
  AW_PYTHON(PyDescr_NewGetSet, Object*(Object*, GetSetDef*));
  AW_PYTHON(PyDescr_NewMethod, Object*(Object*, MethodDef*));
  AW_PYTHON(PyErr_Clear, void());
  AW_PYTHON(PyErr_Fetch, void(Object**, Object**, Object**));
  AW_PYTHON(PyErr_NormalizeException, void(Object**, Object**, Object**));
  AW_PYTHON(PyErr_Occurred, Object*());
  AW_PYTHON(PyGILState_Ensure, int());
  AW_PYTHON(PyGILState_Release, void(int));
  AW_PYTHON(PyLong_AsSsize_t, ssize_t(Object*));
  AW_PYTHON(PyMember_GetOne, Object*(Object*, MemberDef*));
  AW_PYTHON(PyObject_CallFunctionObjArgs, Object*(Object*, ...));
  AW_PYTHON(PyObject_CallMethodObjArgs, Object*(Object*, Object*, ...));
  AW_PYTHON(PyObject_CallNoArgs, Object*(Object*));
  AW_PYTHON(PyObject_GetAttrString, Object*(void*, const char*));
  AW_PYTHON(PyObject_GetItem, Object*(Object*, Object*));
  AW_PYTHON(PyTuple_GetItem, Object*(Object*, ssize_t));
  AW_PYTHON(PyTuple_New, Object*(ssize_t));
  AW_PYTHON(PyTuple_SetItem, int(Object*, ssize_t, Object*));
  AW_PYTHON(PyTuple_Size, ssize_t(Object*));
  AW_PYTHON(PyType_GenericAlloc, Object*(Object*, ssize_t));
  AW_PYTHON(PyType_GetSlot, void*(Object*, int));
  AW_PYTHON(PyUnicode_InternFromString, Object*(const char*));
};
// NOLINTEND(readability-identifier-naming)

#undef AW_PYTHON

// All null in a process without Python.
inline const Abi& abi() {
  static const Abi instance;
  return instance;
}

struct Drop {
  void operator()(Object* object) const { abi().Py_DecRef(object); }
};

// A reference. A function of Python's gives null when it has raised an exception.
using Owned = std::unique_ptr<Object, Drop>;

inline Owned owned_copy(Object* object) {
  abi().Py_IncRef(object);
  return Owned(object);
}

}  // namespace anywarp::python
