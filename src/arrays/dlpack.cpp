// Layouts and numbers are those of dlpack.h.
#include "arrays/dlpack.h"

#include "arrays/launch.h"
#include "device/vendors/vendors.h"

namespace anywarp::arrays {
namespace {

enum DlpackCode : uint8_t { kDlInt = 0, kDlUInt = 1, kDlFloat = 2, kDlBfloat = 4, kDlComplex = 5, kDlBool = 6 };
constexpr uint64_t kDlReadOnly = 1;

struct DlType {
  uint8_t code;
  uint8_t bits;
  uint16_t lanes;

  bool operator==(const DlType&) const = default;
};

struct DlTensor {
  void* data;
  DlpackDevice device;
  int32_t rank;
  DlType type;
  const int64_t* shape;
  const int64_t* strides;  // null: dense and row-major
  uint64_t byte_offset;
};

struct DlManaged {
  DlTensor tensor;
  void* context;
  void (*deleter)(DlManaged*);
};

struct DlVersioned {
  uint32_t major;
  uint32_t minor;
  void* context;
  void (*deleter)(DlVersioned*);
  uint64_t flags;
  DlTensor tensor;
};

DlType dlpack_type(DType dtype) {
  constexpr std::array kCodes = {kDlBool, kDlUInt, kDlInt, kDlFloat};  // by Kind
  return {dtype == DType::kBFloat16 ? kDlBfloat : kCodes[static_cast<int>(kind_of(dtype))],
          static_cast<uint8_t>(8 * size_of(dtype)), 1};
}

DlType complex_type(DType part) { return {kDlComplex, static_cast<uint8_t>(16 * size_of(part)), 1}; }

DType dtype_of(DlType type, Numbers numbers) {
  for (int number = 0; number < kDTypes && numbers == Numbers::kReal; ++number) {
    if (dlpack_type(static_cast<DType>(number)) == type) return static_cast<DType>(number);
  }
  for (const DType part : {DType::kFloat32, DType::kFloat64}) {
    if (numbers == Numbers::kComplex && complex_type(part) == type) return part;
  }
  throw Error(Status::kUnsupported,
              "Arrays have no type like DLPack's code {} with {} bits and {} lanes. Convert it to a float, an "
              "integer or a bool.",
              int{type.code}, int{type.bits}, type.lanes);
}

// The first of each pair, with strides that count whole pairs. Only DLPack may read it.
Tensor counted_in_pairs(const Tensor& pairs) {
  const int last = pairs.shape().rank() - 1;
  bool suits = last >= 0 && pairs.size(last) == 2 && pairs.strides()[last] == 1 &&
               (pairs.dtype() == DType::kFloat32 || pairs.dtype() == DType::kFloat64);
  Shape strides;
  for (int axis = 0; axis < last; ++axis) {
    suits = suits && pairs.strides()[axis] % 2 == 0;
    strides.push_back(pairs.strides()[axis] / 2);
  }
  require(suits, "{} of the shape {} and the strides {} is no array of complex numbers.", pairs.dtype(), pairs.shape(),
          pairs.strides());
  return pairs.restride(0, part_of(pairs.shape(), 0, last), strides);
}

template <class Managed>
Managed* lend(const Tensor& array, Numbers numbers, Managed managed) {
  auto* const kept = new Tensor(numbers == Numbers::kComplex ? counted_in_pairs(array) : array);
  managed.tensor = {kept->data(),
                    dlpack_device(array.device()),
                    kept->shape().rank(),
                    numbers == Numbers::kComplex ? complex_type(array.dtype()) : dlpack_type(array.dtype()),
                    kept->shape().begin(),
                    kept->strides().begin(),
                    0};
  managed.context = kept;
  managed.deleter = [](Managed* self) {
    delete static_cast<Tensor*>(self->context);
    delete self;
  };
  return new Managed(managed);
}

template <class Managed>
void give_back(void* managed) {
  auto* const typed = static_cast<Managed*>(managed);
  if (typed->deleter != nullptr) typed->deleter(typed);
}

}  // namespace

DlpackDevice dlpack_device(Device& device) {
  for (const Vendor* vendor : vendors()) {
    if (device.id().starts_with(vendor->name + ':'))
      return {static_cast<int>(vendor->dlpack), std::stoi(device.id().substr(vendor->name.size() + 1))};
  }
  return {static_cast<int>(device.is_gpu() ? DlpackType::kExtension : DlpackType::kCpu), 0};
}

void* to_dlpack(const Tensor& array, bool versioned, Numbers numbers) {
  const bool read_only = array.storage().read_only();
  if (versioned) return lend(array, numbers, DlVersioned{.major = 1, .flags = read_only ? kDlReadOnly : 0});
  require(!read_only, "The array is read-only, which DLPack before 1.0 cannot say. Pass a copy.");
  return lend(array, numbers, DlManaged{});
}

Tensor from_dlpack(ArrayDevice& device, void* managed, bool versioned, Numbers numbers) {
  const auto* const newer = versioned ? static_cast<const DlVersioned*>(managed) : nullptr;
  if (newer != nullptr && newer->major != 1)
    throw Error(Status::kUnsupported, "The tensor is of DLPack {}, but anywarp knows 1.", newer->major);
  const DlTensor& given = newer ? newer->tensor : static_cast<const DlManaged*>(managed)->tensor;
  const DType dtype = dtype_of(given.type, numbers);
  Shape shape;
  for (int axis = 0; axis < given.rank; ++axis) shape.push_back(given.shape[axis]);
  checked_count(shape);
  Shape strides = Tensor(nullptr, 0, dtype, shape).strides();
  for (int axis = 0; given.strides != nullptr && axis < given.rank; ++axis) strides[axis] = given.strides[axis];
  const int parts = numbers == Numbers::kComplex ? 2 : 1;
  if (numbers == Numbers::kComplex) {
    extent_of(shape, strides);  // refuses strides that would overflow
    for (int axis = 0; axis < given.rank; ++axis) strides[axis] = shape[axis] > 1 ? 2 * strides[axis] : 0;
    shape.push_back(2);
    strides.push_back(1);
  }

  const int64_t width = size_of(dtype);
  std::byte* first = static_cast<std::byte*>(given.data) + given.byte_offset;
  require(reinterpret_cast<intptr_t>(first) % (device.device().is_gpu() ? parts * width : width) == 0,
          "The tensor's elements are not aligned to their size. Pass a copy.");
  const Extent extent = extent_of(shape, strides);
  auto storage = std::make_shared<Storage>(
      device.device(), device.borrow(first + extent.begin * width, [=] { free_dlpack(managed, versioned); }),
      (extent.end - extent.begin) * width, newer != nullptr && (newer->flags & kDlReadOnly) != 0);
  return Tensor(std::move(storage), -extent.begin * width, dtype, shape).restride(0, shape, strides);
}

void free_dlpack(void* managed, bool versioned) {
  versioned ? give_back<DlVersioned>(managed) : give_back<DlManaged>(managed);
}

}  // namespace anywarp::arrays
