// What mcc declares without any header, as far as the engine's kernels use it.
#undef __CUDA_ARCH__
#define __MUSACC__ 1
#define __device__ __attribute__((device))
#define __global__ __attribute__((global))
#define __shared__ __attribute__((shared))
#define __forceinline__ inline __attribute__((always_inline))
#define __launch_bounds__(...) __attribute__((launch_bounds(__VA_ARGS__)))

struct uint3 {
  unsigned x, y, z;
};
struct alignas(4) char4 {
  signed char x, y, z, w;
};
extern const __device__ uint3 threadIdx, blockIdx, blockDim, gridDim;

__device__ void __threadfence(), __threadfence_system();
__device__ float __uint_as_float(unsigned), __fdividef(float, float);
__device__ unsigned __float_as_uint(float), __ballot_sync(unsigned, int), atomicAdd(unsigned*, unsigned);
__device__ unsigned long long atomicAdd(unsigned long long*, unsigned long long);
__device__ float sqrtf(float), rsqrtf(float), expf(float), exp2f(float), logf(float), log1pf(float), tanhf(float);
__device__ float sinf(float), cosf(float), fabsf(float), rintf(float), fmaxf(float, float), fminf(float, float);
__device__ int __shfl_sync(unsigned, int, int, int), __shfl_xor_sync(unsigned, int, int, int);
__device__ float __shfl_xor_sync(unsigned, float, int, int);

#if __MUSA_ARCH__ == 220
__device__ int __dp4a(char4, char4, int);
__device__ void __musa_fmma_m32n32k16_mma(int*, const int*, const int*, const int*, int, int, int, int, int, int);
__device__ void __musa_bfmma_m32n32k16_mma(int*, const int*, const int*, const int*, int, int, int, int, int, int);
#elif __MUSA_ARCH__ == 310
__device__ int __dp4a(int, int, int);
__device__ void __musa_wmma_m16n16k16_mma(int*, const int*, const int*, const int*, int, int, int, int, int, int, int);
#endif
