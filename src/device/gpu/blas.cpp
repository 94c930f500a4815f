#include "device/gpu/blas.h"

#include "core/error.h"

namespace anywarp {
namespace {

fs::path find_blas(const Vendor& vendor, const CardFacts& card) {
  const std::vector<std::string> names = vendor.blas.libraries(card);
  if (const std::optional<fs::path> path = find_library(vendor, names)) return *path;
  throw Error(Status::kDevice, "No {} was found.", join(names, " or "));
}

}  // namespace

template <class... Arguments>
void Blas::call(const char* symbol, Arguments... arguments) const {
  const auto function = reinterpret_cast<int (*)(Arguments...)>(library_.find(symbol));
  const int status = function == nullptr ? -1 : function(arguments...);
  if (status != 0)
    throw Error(Status::kDevice, "{} of {} failed with status {}. Set ANYWARP_DISABLE=blas to do without it.", symbol,
                library_.path().string(), status);
}

Blas::Blas(const Vendor& vendor, const CardFacts& card, void* stream)
    : description_(vendor.blas), library_(find_blas(vendor, card)) {
  call(description_.create, &handle_);
  call(description_.set_stream, handle_, stream);
  call(description_.set_math_mode, handle_, description_.math_mode);
}

Blas::~Blas() {
  if (const auto destroy = reinterpret_cast<int (*)(void*)>(library_.find(description_.destroy))) destroy(handle_);
}

void Blas::multiply(const BlasProduct& product) const {
  const auto type = [this](DType dtype) {
    if (dtype == DType::kFloat32) return description_.float32;
    return dtype == DType::kFloat16 ? description_.float16 : description_.bfloat16;
  };
  const float alpha = 1;
  const float beta = product.accumulate ? 1 : 0;
  // BLAS is column-major, so it sees out^T = weight x^T.
  call(description_.gemm, handle_, description_.transposed, description_.as_is, product.rows, product.tokens,
       product.stride, &alpha, product.weight, type(product.dtype), product.stride, product.x, type(product.dtype),
       product.stride, &beta, product.out, type(product.out_dtype), product.rows, description_.compute_float32,
       description_.default_algorithm);
}

}  // namespace anywarp
