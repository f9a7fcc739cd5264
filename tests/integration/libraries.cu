// CUDA's device libraries: cooperative groups, libcu++, the narrow floats and the math functions.
// Each kernel's output is printed as a hash, which must not depend on the assembler.
#include <cstdio>
#include <vector>

#include <cooperative_groups.h>
#include <cooperative_groups/memcpy_async.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>
#include <cuda/annotated_ptr>
#include <cuda/atomic>
#include <cuda/barrier>
#include <cuda/pipeline>
#include <cuda/semaphore>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
#pragma nv_diag_suppress static_var_with_dynamic_init
namespace cg = cooperative_groups;

constexpr unsigned THREADS = 256, BLOCKS = 4, COUNT = THREADS * BLOCKS;

struct Data {
    unsigned *in, *out, *zeros;

    __device__ static unsigned index() { return blockIdx.x * THREADS + threadIdx.x; }
    __device__ unsigned word(unsigned other = 0) const { return in[index() ^ other]; }
    // Any bits in odd threads, and a moderate number in even ones.
    __device__ float real(unsigned other = 0) const {
        unsigned bits = word(other);
        return index() % 2 ? __uint_as_float(bits) : ldexpf(int(bits), -24 - int(bits % 8));
    }
    __device__ void add(unsigned bits) const { out[index()] = out[index()] * 33 + bits; }
    __device__ void add_real(double value) const {
        add(value != value ? 1 : __double2hiint(value) * 31 + __double2loint(value));
    }
};

__global__ void tiles(Data data) {
    auto tile = cg::tiled_partition<128>(cg::this_thread_block());
    auto peers = cg::labeled_partition(cg::tiled_partition<32>(tile), data.word() % 5);
    data.add(cg::reduce(tile, data.word(), cg::greater<unsigned>()));
    data.add(cg::inclusive_scan(tile, data.word()) + tile.shfl(data.word(), 77));
    data.add(cg::reduce(peers, data.word(), cg::plus<unsigned>()) + cg::exclusive_scan(peers, data.word()));
}

__global__ void barriers(Data data) {
    __shared__ __align__(16) unsigned staged[THREADS];
    __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
    auto block = cg::this_thread_block();
    if (threadIdx.x == 0) init(&barrier, THREADS);
    block.sync();
    for (unsigned part = 0; part < BLOCKS; ++part) {
        cuda::memcpy_async(block, staged, data.in + THREADS * part, cuda::aligned_size_t<16>(sizeof staged), barrier);
        barrier.arrive_and_wait();
        data.add(staged[threadIdx.x ^ 77]);
        barrier.wait(barrier.arrive());
    }
}

__global__ void pipelines(Data data) {
    __shared__ unsigned stages[2][THREADS / 2];
    __shared__ cuda::pipeline_shared_state<cuda::thread_scope_block, 2> state;
    bool produces = threadIdx.x < THREADS / 2;
    auto role = produces ? cuda::pipeline_role::producer : cuda::pipeline_role::consumer;
    auto pipeline = cuda::make_pipeline(cg::this_thread_block(), &state, role);
    for (unsigned part = 0; part < 8; ++part) {
        if (produces) {
            pipeline.producer_acquire();
            cuda::memcpy_async(&stages[part % 2][threadIdx.x], data.in + THREADS / 2 * part + threadIdx.x, 4, pipeline);
            pipeline.producer_commit();
        } else {
            pipeline.consumer_wait();
            data.add(stages[part % 2][THREADS - 1 - threadIdx.x]);
            pipeline.consumer_release();
        }
    }
}

__device__ cuda::binary_semaphore<cuda::thread_scope_device> lock(1);

__global__ void atomics(Data data) {
    unsigned word = data.word();
    cuda::atomic_ref(((unsigned char*)data.zeros)[word % 16]).fetch_add(word >> 8);
    cuda::atomic_ref(((short*)data.zeros)[16 + word % 8]).fetch_min(word >> 9);
    cuda::atomic_ref(((float*)data.zeros)[20]).fetch_max(float(word));
    atomicAdd((__half*)data.zeros + 64 + word % 32, __half(1.0f));
    atomicAdd((__nv_bfloat162*)data.zeros + 64 + word % 32, __floats2bfloat162_rn(1, 2));
    if (word % 9 == 0) {
        lock.acquire();
        data.zeros[100] += word;
        lock.release();
    }
    cg::this_grid().sync();
    data.add(data.zeros[data.index()]);
}

#if __CUDA_ARCH_LIST__ >= 900
__global__ void __cluster_dims__(2) clusters(Data data) {
    __shared__ unsigned words[THREADS];
    __shared__ unsigned long long largest;
    __shared__ float sum;
    auto cluster = cg::this_cluster();
    words[threadIdx.x] = data.word(), largest = 0, sum = 0;
    cluster.sync();
    unsigned* remote = cluster.map_shared_rank(words, cluster.block_rank() ^ 1);
    unsigned word = remote[THREADS - 1 - threadIdx.x];
    cluster.sync();
    atomicAdd(remote + word % THREADS, word);
    // One thread, because ptxas's code can lose a 64-bit maximum among several from another block.
    if (threadIdx.x == 5) atomicMax(cluster.map_shared_rank(&largest, cluster.block_rank() ^ 1), 512ull * word);
    atomicAdd(cluster.map_shared_rank(&sum, 1), float(word % 16));
    cluster.sync();
    data.add(words[threadIdx.x] + (largest >> 3) + unsigned(sum) + cluster.query_shared_rank(remote));
}
#endif

__global__ void integers(Data data) {
    cuda::annotated_ptr<const unsigned, cuda::access_property::streaming> streamed(data.in);
    unsigned a = streamed[data.index()], b = data.word(1), c = data.word(2);
    unsigned __int128 wide = (unsigned __int128)a << 90 | 1ull * b * c, divisor = (unsigned __int128)c << a % 80 | 1;
    wide = wide % divisor * wide + (__int128)wide / -(__int128)divisor;
    for (unsigned word : {unsigned(wide), unsigned(wide >> 40), unsigned(wide >> 96), __vabsdiffs4(a, b),
                          __vaddss2(a, b), __vavgs4(a, b), __vcmpltu4(a, b), __vsads2(a, b), __fns(a, b % 32, 3),
                          __viaddmax_s16x2_relu(a, b, c), __vimin3_u16x2(a, b, c), __dp2a_hi(a, b, c)})
        data.add(word);
}

template <typename Narrow> __global__ void narrow(Data data) {
    Narrow x = data.real(), y = data.real(2);
    for (Narrow value : {hexp(x), hlog(x), hsin(x), hsqrt(x), hrint(x), htanh(x), x / y, __hmax_nan(x, y)})
        data.add_real(float(value));
    data.add(__nv_fp8_e4m3(x).__x + 256 * __nv_fp8_e5m2(y).__x);
}

template <typename Real> __global__ void math(Data data) {
    Real x = data.real(), y = data.real(2);
    for (Real value : {acos(x), asinh(x), cbrt(x), cos(x), erfc(x), erfinv(x), expm1(x), j0(x), lgamma(x), log(x),
                       normcdfinv(x), rsqrt(x), sinpi(x), tan(x), tanh(x), tgamma(x), y1(x), atan2(x, y), fmod(x, y),
                       hypot(x, y), pow(x, y), remainder(x, y)})
        data.add_real(value);
}

int main() {
    std::vector<unsigned> words(COUNT);
    unsigned state = 1;
    for (unsigned& word : words) state = state * 1664525 + 1013904223, word = state ^ state >> 15;
    Data data;
    for (unsigned** buffer : {&data.in, &data.out, &data.zeros}) cudaMalloc(buffer, 4 * COUNT);
    cudaMemcpy(data.in, words.data(), 4 * COUNT, cudaMemcpyDefault);
    auto run = [&](const char* name, void (*kernel)(Data)) {
        for (unsigned* buffer : {data.out, data.zeros}) cudaMemset(buffer, 0, 4 * COUNT);
        void* arguments[] = {&data};
        cudaError_t error = kernel == atomics ? cudaLaunchCooperativeKernel(kernel, BLOCKS, THREADS, arguments)
                                              : cudaLaunchKernel(kernel, BLOCKS, THREADS, arguments);
        if (!error) error = cudaMemcpy(words.data(), data.out, 4 * COUNT, cudaMemcpyDefault);
        unsigned hash = 0;
        for (unsigned word : words) hash = hash * 1000003 + word;
        std::printf("%s: %08x, %s\n", name, hash, cudaGetErrorName(error));
        if (error) std::exit(1);
    };
    run("f32", math<float>), run("f64", math<double>), run("f16", narrow<__half>), run("bf16", narrow<__nv_bfloat16>);
    run("integers", integers), run("tiles", tiles), run("barriers", barriers), run("pipelines", pipelines);
    run("atomics", atomics);
#if __CUDA_ARCH_LIST__ >= 900
    run("clusters", clusters);
#endif
}
