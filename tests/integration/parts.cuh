// What caller.cu and callee.cu share. Either may be assembled by warpas, and the other by ptxas.
struct Pair {
    int small;
    double large;
};
struct Row {
    int cells[40];
};

extern __device__ int base;
extern __constant__ int primes[4];
extern __device__ float (*halver)(float);

__device__ int twice(int value);
__device__ int pick(int index);
__device__ int triangle(int count);
__device__ Pair swapped(Pair pair, char extra);
__device__ Row reversed(Row row);
__device__ int apply(int (*function)(int), int value);
__device__ int from_next_thread(int value);
__device__ void announce(int value);
