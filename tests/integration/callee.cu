// Device functions for caller.cu, in an object of their own.
#include <cstdio>

#include "parts.cuh"

__device__ int base = 1000;
__constant__ int primes[4] = {2, 3, 5, 7};

static __device__ float halve(float value) { return value / 2; }
__device__ float (*halver)(float) = halve;

__device__ int pick(int index) { return index % 2 ? twice(index) : base + primes[index / 2 % 4]; }

__device__ int triangle(int count) { return count == 0 ? 0 : twice(triangle(count - 1)) / 2 + count; }

__device__ Pair swapped(Pair pair, char extra) { return {int(pair.large) + extra, double(pair.small) / 3}; }

__device__ Row reversed(Row row) {
    Row result;
    for (int i = 0; i < 40; ++i) result.cells[i] = row.cells[39 - i];
    return result;
}

__device__ int apply(int (*function)(int), int value) { return function(value) + 1; }

__device__ int from_next_thread(int value) {
    __shared__ int relay[32];
    relay[threadIdx.x] = value;
    __syncthreads();
    return relay[(threadIdx.x + 1) % 32];
}

__device__ void announce(int value) { printf("device says %d\n", value); }
