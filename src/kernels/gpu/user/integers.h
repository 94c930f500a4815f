// In place of <stdint.h>. Macros, because some compilers declare these names already, and not all alike.
#pragma once

using aw_int8_t = signed char;
using aw_int16_t = short;
using aw_int32_t = int;
using aw_int64_t = long long;
using aw_uint8_t = unsigned char;
using aw_uint16_t = unsigned short;
using aw_uint32_t = unsigned;
using aw_uint64_t = unsigned long long;

#define int8_t aw_int8_t
#define int16_t aw_int16_t
#define int32_t aw_int32_t
#define int64_t aw_int64_t
#define uint8_t aw_uint8_t
#define uint16_t aw_uint16_t
#define uint32_t aw_uint32_t
#define uint64_t aw_uint64_t

#ifndef INT32_MAX
#define INT8_MAX 0x7f
#define INT8_MIN (-0x80)
#define UINT8_MAX 0xff
#define INT16_MAX SHRT_MAX
#define INT16_MIN SHRT_MIN
#define UINT16_MAX USHRT_MAX
#define INT32_MAX INT_MAX
#define INT32_MIN INT_MIN
#define UINT32_MAX UINT_MAX
#define INT64_MAX LLONG_MAX
#define INT64_MIN LLONG_MIN
#define UINT64_MAX ULLONG_MAX
#endif
