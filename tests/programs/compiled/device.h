// Lets one text be HIP or OpenCL, with no ROCm headers.
#pragma once

#ifdef __HIP__
#define KERNEL extern "C" __attribute__((global))
#define DEVICE __attribute__((device))
#define CONSTANT __attribute__((constant)) const
#define SHARED __attribute__((shared))
#define GLOBAL
#define AS_GLOBAL(type, pointer) ((type __attribute__((address_space(1))) *)(pointer))
#define LOCAL __attribute__((address_space(3)))
#else
#pragma OPENCL EXTENSION __cl_clang_function_pointers : enable
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#define KERNEL kernel
#define DEVICE
#define CONSTANT constant
#define SHARED local
#define GLOBAL global
#define AS_GLOBAL(type, pointer) ((global type *)(pointer))
#define LOCAL local
#endif

#define NOINLINE __attribute__((noinline))
#define THREADS(most) __attribute__((amdgpu_flat_work_group_size(1, most)))
#define LANE (__builtin_amdgcn_mbcnt_lo(-1, 0))
#define BITS(value) REINTERPRET(u32, value)
#define FLOAT(bits) REINTERPRET(float, bits)
#ifdef __HIP__
#define REINTERPRET(type, value) __builtin_bit_cast(type, value)
#else
#define REINTERPRET(type, value) __builtin_astype(value, type)
#endif

typedef unsigned u32;
typedef unsigned long u64;
#define VECTOR(name, element, count) typedef element name __attribute__((ext_vector_type(count)))
VECTOR(u32x2, u32, 2);
VECTOR(u32x3, u32, 3);
VECTOR(u32x16, u32, 16);
VECTOR(i32x4, int, 4);
VECTOR(i32x8, int, 8);
VECTOR(i32x16, int, 16);
VECTOR(f32x8, float, 8);
VECTOR(f32x16, float, 16);
#ifdef __HIP__
VECTOR(f16x8, _Float16, 8);
#else
VECTOR(f16x8, half, 8);
#endif

// Of every generated function: a buffer, LDS, a value, and how many more calls may nest.
#define PARAMETERS GLOBAL u32 *p, LOCAL u32 *l, u32 x, u32 depth
typedef u32 (*Function)(PARAMETERS);

// Declares `name`, the address of a table of two distances from itself, which C cannot express.
#define DISTANCES(name, first, second)                                                        \
  u64 name;                                                                                   \
  __asm(".pushsection .rodata\n.p2align 2\n1: .long " #first "-1b, " #second "-1b\n"          \
        ".popsection\ns_get_pc_i64 %0\ns_add_nc_u64 %0, %0, 1b@rel64+4" : "=s"(name))
#define AT_DISTANCE(table, index) ((Function)(table + AS_GLOBAL(const int, table)[index]))

// Bytes that are 0 or 2.0 as fp8 and as bf8, and pairs of fp4, so that no sum of products rounds.
#define EXACT(bits) ((int)((bits) & 0x40404040))
// Four scales of 1.0.
#define ONES 0x7f7f7f7f
