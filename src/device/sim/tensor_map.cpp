#include "device/sim/tensor_map.h"

#include <cstring>

#include "core/error.h"
#include "device/sim/abi.h"

namespace anywarp::sim {

TensorMap tensor_map_of(const TensorTiling& tiling) {
  Tiling own{.data = static_cast<const char*>(tiling.data), .swizzled = tiling.swizzled};
  bool is_valid =
      (reinterpret_cast<Address>(tiling.data) | tiling.tile[0]) % 16 == 0 && (!own.swizzled || tiling.tile[0] == 128);
  for (size_t axis = 0; axis < tiling.sizes.size(); ++axis) {
    own.sizes[axis] = tiling.sizes[axis];
    own.strides[axis] = axis == 0 ? 1 : tiling.strides[axis - 1];
    own.box[axis] = tiling.tile[axis];
    is_valid = is_valid && own.sizes[axis] > 0 && own.box[axis] - 1 < 256 && (axis == 0 || own.strides[axis] % 16 == 0);
  }
  if (!is_valid) throw Error(Status::kDevice, "The simulator cannot tile a tensor in that way.");
  TensorMap map{};
  static_assert(sizeof own <= sizeof map);
  std::memcpy(&map, &own, sizeof own);
  return map;
}

}  // namespace anywarp::sim
