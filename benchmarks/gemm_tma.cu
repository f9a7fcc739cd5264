// One warpgroup multiplies with wgmma, and one elected thread of its first warp issues the tensor copies.
#include <cuda.h>

#include "gemm.cuh"

constexpr int DEPTH = 64, STAGES = 3, STEPS = SIZE / DEPTH, TILE_BYTES = TILE * DEPTH * sizeof(half);

struct Shared {
    alignas(1024) char tiles[STAGES][2][TILE_BYTES];
    unsigned long long full[STAGES], empty[STAGES];
};

__device__ unsigned address(const void* shared) { return __cvta_generic_to_shared(shared); }

// A flag and not a predicate, as CuTe has it.
__device__ int is_elected() {
    int flag = 0;
    asm volatile("{ .reg .pred chosen; elect.sync _|chosen, -1; @chosen mov.b32 %0, 1; }" : "+r"(flag));
    return flag;
}

__device__ void wait(unsigned barrier, int phase) {
    asm volatile("{ .reg .pred done; again: mbarrier.try_wait.parity.shared.b64 done, [%0], %1; @!done bra again; }"
                 :: "r"(barrier), "r"(phase) : "memory");
}

__device__ void copy(unsigned tile, const CUtensorMap& map, int k, int row, unsigned barrier) {
    asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3}], [%4];"
                 :: "r"(tile), "l"(&map), "r"(k), "r"(row), "r"(barrier) : "memory");
}

// Rows of 128 swizzled bytes, eight to a group.
__device__ unsigned long long descriptor(const char* tile) { return address(tile) / 16 | 64ull << 32 | 1ull << 62; }

#define EIGHT(i) "+f"(s[i]), "+f"(s[i + 1]), "+f"(s[i + 2]), "+f"(s[i + 3]), "+f"(s[i + 4]), "+f"(s[i + 5]), "+f"(s[i + 6]), "+f"(s[i + 7])

__device__ void multiply(float (&s)[32], const char* a, const char* b) {
    asm volatile("wgmma.mma_async.sync.aligned.m64n64k16.f32.f16.f16 {%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12,"
                 "%13, %14, %15, %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31},"
                 "%32, %33, 1, 1, 1, 0, 0;"
                 : EIGHT(0), EIGHT(8), EIGHT(16), EIGHT(24) : "l"(descriptor(a)), "l"(descriptor(b)) : "memory");
}

// Keeps the compiler from moving the sums across a fence or a wait.
__device__ void pin(float (&sums)[4][32]) {
    for (auto& s : sums) asm volatile("" : EIGHT(0), EIGHT(8), EIGHT(16), EIGHT(24) :: "memory");
}

extern "C" __global__ void __launch_bounds__(128)
    gemm_tma(const __grid_constant__ CUtensorMap a, const __grid_constant__ CUtensorMap b, float* c) {
    extern __shared__ Shared memory[];
    Shared& shared = memory[0];
    int warp = __shfl_sync(~0u, threadIdx.x / 32, 0), elected = is_elected();
    auto fill = [&](int stage, int step) {
        unsigned barrier = address(&shared.full[stage]);
        asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" :: "r"(barrier), "r"(2 * TILE_BYTES) : "memory");
        copy(address(shared.tiles[stage][0]), a, step * DEPTH, blockIdx.y * TILE, barrier);
        copy(address(shared.tiles[stage][1]), b, step * DEPTH, blockIdx.x * TILE, barrier);
    };
    for (int stage = 0; stage < STAGES; stage++) {
        if (warp == 0 && elected) {
            asm volatile("mbarrier.init.shared.b64 [%0], 1; mbarrier.init.shared.b64 [%1], 128; fence.proxy.async;"
                         :: "r"(address(&shared.full[stage])), "r"(address(&shared.empty[stage])) : "memory");
            fill(stage, stage);
        }
    }
    __syncthreads();

    float sums[4][32] = {};
#pragma unroll 1
    for (int step = 0, stage = 0, phase = 0; step < STEPS; step++) {
        wait(address(&shared.full[stage]), phase);
        pin(sums);
        asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
#pragma unroll
        for (int i = 0; i < 16; i++) {
            int quarter = i % 4, along = i / 4 * 32;
            auto& tiles = shared.tiles[stage];
            multiply(sums[quarter], tiles[0] + quarter / 2 * TILE_BYTES / 2 + along, tiles[1] + quarter % 2 * TILE_BYTES / 2 + along);
        }
        asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;" ::: "memory");
        pin(sums);
        asm volatile("mbarrier.arrive.shared.b64 _, [%0];" :: "r"(address(&shared.empty[stage])) : "memory");
        if (warp == 0 && elected && step + STAGES < STEPS) {
            wait(address(&shared.empty[stage]), phase);
            fill(stage, step + STAGES);
        }
        if (++stage == STAGES) stage = 0, phase ^= 1;
    }

    int row = blockIdx.y * TILE + warp * 16 + threadIdx.x % 32 / 4, column = blockIdx.x * TILE + threadIdx.x % 4 * 2;
#pragma unroll
    for (int i = 0; i < 128; i += 2) {
        float* place = c + (row + i / 64 * 64 + i % 4 * 4) * SIZE + column + i % 64 / 4 * 8;
        *(float2*)place = {sums[i / 32][i % 32], sums[i / 32][i % 32 + 1]};
    }
}

CUtensorMap map_of(half* matrix) {
    CUtensorMap map;
    cuuint64_t sizes[] = {SIZE, SIZE}, strides[] = {SIZE * sizeof(half)};
    cuuint32_t box[] = {DEPTH, TILE}, steps[] = {1, 1};
    cuTensorMapEncodeTiled(&map, CU_TENSOR_MAP_DATA_TYPE_FLOAT16, 2, matrix, sizes, strides, box, steps,
                           CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B, CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
                           CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
    return map;
}

int main() {
    Problem problem;
    cudaFuncSetAttribute(gemm_tma, cudaFuncAttributeMaxDynamicSharedMemorySize, sizeof(Shared));
    gemm_tma<<<dim3(SIZE / TILE, SIZE / TILE), 128, sizeof(Shared)>>>(map_of(problem.a), map_of(problem.b), problem.c);
    return problem.check();
}
