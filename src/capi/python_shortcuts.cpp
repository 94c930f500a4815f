// The shortest calls of Python's arrays: plain views, and operators on small arrays of the CPU. NumPy does the work,
// and the same wrapping in Python would take longer than that. Its other half is python/anywarp/arrays/shortcuts.py.
#include <array>
#include <cstring>

#include "anywarp/array.h"
#include "capi/python_abi.h"

namespace anywarp::python {
namespace {

// What follows an object's header in every NumPy array: PyArrayObject_fields, the same in NumPy 1 and 2.
struct NumpyFields {
  char* data;
  int rank;
  const ssize_t* sizes;
  const ssize_t* strides;
  Object* base;
  Object* dtype;
  int flags;

  bool is_row_major() const { return (flags & 1) != 0; }  // NPY_ARRAY_C_CONTIGUOUS

  ssize_t count() const {
    ssize_t product = 1;
    for (int axis = 0; axis < rank; ++axis) product *= sizes[axis];
    return product;
  }
};

// PyArray_Dims, and two functions of NumPy's C API with their places in its table.
struct NumpyShape {
  ssize_t* sizes;
  int rank;
};
using NumpyTranspose = Object*(Object* array, NumpyShape* axes);
using NumpyReshape = Object*(Object* array, NumpyShape* shape, int order);
constexpr int kTransposePlace = 123;
constexpr int kReshapePlace = 135;
constexpr int kRowMajorOrder = 0;

// Set once, as the package is imported, and kept for good. shortcuts.py explains each.
struct Package {
  Object *array_type, *numpy_type, *numpys_memory, *none, *quiet, *get_item, *reshape, *raise_ours;
  ssize_t header_bytes, small_elements;
  MemberDef *view, *memory, *base;
  Object* run_name;
  NumpyTranspose* numpys_transpose;
  NumpyReshape* numpys_reshape;
};
Package package;

template <class Field>
Field& field_at(Object* object, ssize_t offset) {
  return *reinterpret_cast<Field*>(reinterpret_cast<char*>(object) + offset);
}

// The type is the last word of the header.
Object* type_of(Object* object) { return field_at<Object*>(object, package.header_bytes - ssize_t{sizeof(void*)}); }
const NumpyFields& fields_of(const Owned& view) { return field_at<NumpyFields>(view.get(), package.header_bytes); }
Owned member(Object* array, MemberDef* which) { return Owned(abi().PyMember_GetOne(array, which)); }

Object* new_array(Owned view, Owned memory, Owned base) {
  Object* made = view && memory && base ? abi().PyType_GenericAlloc(package.array_type, 0) : nullptr;
  if (made == nullptr) return nullptr;
  field_at<Object*>(made, package.view->offset) = view.release();
  field_at<Object*>(made, package.memory->offset) = memory.release();
  field_at<Object*>(made, package.base->offset) = base.release();
  return made;
}

// As core.derived.
Object* derived(Object* array, Owned view) {
  if (!view) return nullptr;
  Owned base = member(array, package.base);
  if (base.get() == package.none) base = owned_copy(array);
  return new_array(std::move(view), member(array, package.memory), std::move(base));
}

Object* transposed(Object* array, void* /*closure*/) {
  const Owned view = member(array, package.view);
  return view ? derived(array, Owned(package.numpys_transpose(view.get(), nullptr))) : nullptr;
}

// Whether NumPy answers the key with a view. It must never read an element, which may lie on a card.
bool gives_view(const Owned& view, Object* key) {
  const Abi& py = abi();
  const bool is_tuple = type_of(key) == py.PyTuple_Type;
  const ssize_t entries = is_tuple ? py.PyTuple_Size(key) : 1;
  bool only_integers = true;
  for (ssize_t i = 0; i < entries; ++i) {
    Object* entry = is_tuple ? py.PyTuple_GetItem(key, i) : key;
    const Object* const type = type_of(entry);
    if (type == py.PyLong_Type) continue;
    if (type != py.PySlice_Type && type != py.PyEllipsis_Type && entry != package.none) return false;
    only_integers = false;
  }
  return !only_integers || entries < fields_of(view).rank;
}

// Replaces the exception on its way by the package's form of it.
Object* fail_as_ours() {
  Object* type = nullptr;
  Object* error = nullptr;
  Object* traceback = nullptr;
  abi().PyErr_Fetch(&type, &error, &traceback);
  abi().PyErr_NormalizeException(&type, &error, &traceback);
  const std::array held = {Owned(type), Owned(error), Owned(traceback)};
  return abi().PyObject_CallFunctionObjArgs(package.raise_ours, held[1].get(), nullptr);
}

Object* get_item(Object* array, Object* key) {
  const Owned view = member(array, package.view);
  if (!view) return nullptr;
  if (!gives_view(view, key)) return abi().PyObject_CallFunctionObjArgs(package.get_item, array, key, nullptr);
  Owned part(abi().PyObject_GetItem(view.get(), key));
  return part ? derived(array, std::move(part)) : fail_as_ours();
}

// For `reshape(2, 3)` or `reshape((2, 3))` of a row-major array. Null for other arguments, maybe with an exception.
Owned plainly_reshaped(const Owned& view, Object* const* arguments, ssize_t count) {
  const Abi& py = abi();
  const bool is_tuple = count == 1 && type_of(arguments[0]) == py.PyTuple_Type;
  const ssize_t rank = is_tuple ? py.PyTuple_Size(arguments[0]) : count;
  std::array<ssize_t, AW_MAX_RANK> sizes{};
  if (rank > std::ssize(sizes) || !fields_of(view).is_row_major()) return nullptr;  // NumPy might copy another
  for (ssize_t axis = 0; axis < rank; ++axis) {
    Object* size = is_tuple ? py.PyTuple_GetItem(arguments[0], axis) : arguments[axis];
    if (type_of(size) != py.PyLong_Type) return nullptr;
    sizes[axis] = py.PyLong_AsSsize_t(size);
    if (sizes[axis] == -1 && py.PyErr_Occurred() != nullptr) return nullptr;
  }
  NumpyShape shape{sizes.data(), static_cast<int>(rank)};
  return Owned(package.numpys_reshape(view.get(), &shape, kRowMajorOrder));
}

// The values of `keywords`, a tuple of names or null, follow the other `count` arguments.
Object* reshape(Object* array, Object* const* arguments, ssize_t count, Object* keywords) {
  const Abi& py = abi();
  const Owned view = member(array, package.view);
  if (!view) return nullptr;
  if (Owned made = keywords == nullptr ? plainly_reshaped(view, arguments, count) : nullptr)
    return derived(array, std::move(made));
  py.PyErr_Clear();  // the long way has the errors
  const ssize_t total = count + (keywords == nullptr ? 0 : py.PyTuple_Size(keywords));
  const Owned given(py.PyTuple_New(total));
  if (!given) return nullptr;
  for (ssize_t i = 0; i < total; ++i) py.PyTuple_SetItem(given.get(), i, owned_copy(arguments[i]).release());
  return py.PyObject_CallFunctionObjArgs(package.reshape, array, given.get(), keywords, nullptr);
}

// What NumPy gets for a Python number or for a small array of the CPU. Null, with no exception, for anything else.
Owned small_operand(Object* given) {
  const Abi& py = abi();
  const Object* const type = type_of(given);
  if (type == py.PyFloat_Type || type == py.PyLong_Type) return owned_copy(given);
  if (type != package.array_type) return nullptr;
  Owned view = member(given, package.view);
  if (!view) py.PyErr_Clear();
  const bool suits = view && type_of(view.get()) == package.numpy_type;
  return suits && fields_of(view).count() < package.small_elements ? std::move(view) : nullptr;
}

// The arguments are a ufunc of NumPy's and its two operands.
Object* small_result(Object* /*module*/, Object* const* arguments, ssize_t count) {
  const Abi& py = abi();
  const Owned a = count == 3 ? small_operand(arguments[1]) : nullptr;
  const Owned b = a ? small_operand(arguments[2]) : nullptr;
  if (!b) return owned_copy(package.none).release();
  const Owned context(py.PyObject_CallNoArgs(package.quiet));
  if (!context) return nullptr;
  Owned made(py.PyObject_CallMethodObjArgs(context.get(), package.run_name, arguments[0], a.get(), b.get(), nullptr));
  if (!made || type_of(made.get()) != package.numpy_type || !fields_of(made).is_row_major()) return made.release();
  return new_array(std::move(made), owned_copy(package.numpys_memory), owned_copy(package.none));
}

void take_settings(void* settings) {
  const Abi& py = abi();
  const auto setting = [&](const char* name) { return py.PyObject_GetAttrString(settings, name); };
  const auto number = [&](const char* name) { return py.PyLong_AsSsize_t(Owned(setting(name)).get()); };
  Object* const array_type = setting("array_type");
  const auto slot = [&](const char* name) {
    auto* found = static_cast<MemberDef*>(py.PyType_GetSlot(array_type, kMembersSlot));
    while (std::strcmp(found->name, name) != 0) ++found;
    return found;
  };
  auto* const numpy_api = static_cast<void**>(py.PyCapsule_GetPointer(setting("numpy_api"), nullptr));
  package = {.array_type = array_type,
             .numpy_type = setting("numpy_type"),
             .numpys_memory = setting("numpys_memory"),
             .none = py.Py_BuildValue(""),
             .quiet = setting("quiet"),
             .get_item = setting("get_item"),
             .reshape = setting("reshape"),
             .raise_ours = setting("raise_ours"),
             .header_bytes = number("header_bytes"),
             .small_elements = number("small_elements"),
             .view = slot("_view"),
             .memory = slot("_memory"),
             .base = slot("_base"),
             .run_name = py.PyUnicode_InternFromString("run"),
             .numpys_transpose = reinterpret_cast<NumpyTranspose*>(numpy_api[kTransposePlace]),
             .numpys_reshape = reinterpret_cast<NumpyReshape*>(numpy_api[kReshapePlace])};
}

Object* shortcuts() {
  static GetSetDef transposing{"T", transposed, nullptr, "With its axes in reverse order."};
  static MethodDef indexing{"__getitem__", reinterpret_cast<void*>(get_item), kTakesOneObject};
  static MethodDef reshaping{"reshape", reinterpret_cast<void*>(reshape), kTakesArrayAndKeywords,
                             "As anywarp.reshape. The sizes may also be separate arguments."};
  static MethodDef computing{"small_result", reinterpret_cast<void*>(small_result), kTakesArray};
  const Abi& py = abi();
  return py.Py_BuildValue("{sNsNsN}N", transposing.name, py.PyDescr_NewGetSet(package.array_type, &transposing),
                          indexing.name, py.PyDescr_NewMethod(package.array_type, &indexing), reshaping.name,
                          py.PyDescr_NewMethod(package.array_type, &reshaping),
                          py.PyCFunction_NewEx(&computing, nullptr, nullptr));
}

}  // namespace
}  // namespace anywarp::python

void* aw_python_shortcuts(void* settings) {
  anywarp::python::take_settings(settings);
  return anywarp::python::shortcuts();
}
