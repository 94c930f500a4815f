// The destructors that the Python package cannot write in Python.
#include "anywarp/array.h"
#include "arrays/dlpack.h"
#include "capi/python_abi.h"

// The caller may be a thread that Python does not know, or may run after Python has ended.
void aw_python_object_free(void* object) {
  const anywarp::python::Abi& py = anywarp::python::abi();
  if (py.Py_IsInitialized == nullptr || py.Py_IsInitialized() == 0) return;
  const int state = py.PyGILState_Ensure();
  py.Py_DecRef(object);
  py.PyGILState_Release(state);
}

// Python may destroy a capsule while an exception is on its way, when no callback written in Python can run. A consumer
// renames the capsule whose tensor it has taken.
void aw_dlpack_capsule_free(void* capsule) {
  const anywarp::python::Abi& py = anywarp::python::abi();
  for (const bool versioned : {false, true}) {
    const char* name = versioned ? "dltensor_versioned" : "dltensor";
    if (py.PyCapsule_IsValid != nullptr && py.PyCapsule_IsValid(capsule, name) != 0)
      anywarp::arrays::free_dlpack(py.PyCapsule_GetPointer(capsule, name), versioned);
  }
}
