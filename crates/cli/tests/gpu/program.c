// program WAY IMAGE: launches the kernels of kernels.ptx, and prints their results.
//
// The ways to reach the driver:
//   linked   its symbols, with the image in memory
//   opened   dlsym on libcuda.so, with the image in a file and cuLaunchKernelEx, as Triton and PyTorch do
//   runtime  cuGetProcAddress, with a library from a wrapped fat binary, as the CUDA runtime does
//   rdc      the same, with a wrapper that says that nvlink made it
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef int (*Call)();
int cuModuleLoadData(), cuModuleGetFunction(), cuLaunchKernel(), cuModuleGetGlobal_v2(), cuMemAlloc_v2(), cuMemcpyHtoD_v2(),
    cuMemcpyDtoH_v2(), cuStreamBeginCapture_v2(), cuStreamEndCapture(), cuGraphLaunch();

#define CHECK(status) ((status) ? printf("line %d failed\n", __LINE__), exit(3) : (void)0)

static Call get_function = cuModuleGetFunction, launch_kernel = cuLaunchKernel, launch_ex;
static void *module;
static char image[1 << 20] __attribute__((aligned(16)));

static void load(const char *way, const char *path) {
    FILE *file = fopen(path, "rb");
    CHECK(!file || !fread(image, 1, sizeof image - 1, file));
    if (!strcmp(way, "linked")) {
        CHECK(cuModuleLoadData(&module, image));
        memset(image, 0, sizeof image);
    } else if (!strcmp(way, "opened")) {
        void *driver = dlopen("libcuda.so", RTLD_NOW);
        get_function = (Call)dlsym(driver, "cuModuleGetFunction");
        launch_ex = (Call)dlsym(driver, "cuLaunchKernelEx");
        CHECK(((Call)dlsym(driver, "cuModuleLoad"))(&module, path));
    } else {
        Call find = (Call)dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuGetProcAddress_v2"), load_library;
        CHECK(find("cuGetProcAddress", &find, 12000, 0L, NULL));
        CHECK(find("cuLibraryLoadData", &load_library, 12000, 0L, NULL));
        CHECK(find("cuLibraryGetKernel", &get_function, 13000, 0L, NULL));
        CHECK(find("cuLaunchKernel", &launch_kernel, 7000, 2L, NULL));
        struct { int magic, version; void *data, *rest; } wrapper = {0x466243b1, strcmp(way, "rdc") ? 1 : 2, image};
        int is_preserved = 1;
        void *yes = (void *)1;
        CHECK(load_library(&module, &wrapper, NULL, NULL, 0, &is_preserved, &yes, 1));
    }
}

static void launch(const char *name, unsigned grid, unsigned block, void **parameters, void **extra) {
    struct { unsigned grid[3], block[3], shared; void *stream, *attributes; unsigned count; } shape = {{grid, 1, 1}, {block, 1, 1}};
    void *function;
    CHECK(get_function(&function, module, name));
    CHECK(launch_ex ? launch_ex(&shape, function, parameters, extra)
                    : launch_kernel(function, grid, 1, 1, block, 1, 1, 0, NULL, parameters, extra));
}

static uint64_t upload(const void *bytes, size_t size) {
    uint64_t address;
    CHECK(cuMemAlloc_v2(&address, size) || cuMemcpyHtoD_v2(address, bytes, size));
    return address;
}

static uint64_t set(const char *variable, const void *bytes, size_t size) {
    uint64_t address, whole;
    CHECK(cuModuleGetGlobal_v2(&address, &whole, module, variable) || cuMemcpyHtoD_v2(address, bytes, size));
    return address;
}

static void show(const char *name, uint64_t address) {
    unsigned words[4];
    CHECK(cuMemcpyDtoH_v2(words, address, sizeof words));
    printf("%s %u %u %u %u\n", name, words[0], words[1], words[2], words[3]);
}

int main(int count, char **words) {
    CHECK(count != 3);
    load(words[1], words[2]);

    set("factor", &(unsigned){10}, 4);
    set("bias", &(unsigned){5}, 4);
    uint64_t data = upload((unsigned[]){1, 2, 3, 4}, 16), zero = 0;
    void *scale;
    CHECK(get_function(&scale, module, "scale") || !launch_kernel(scale, 0, 1, 1, 2, 1, 1, 0, NULL, (void *[]){&data}, NULL));
    for (int round = 0; round < 3; round++) launch("scale", round < 2 ? 1 : 2, 2, (void *[]){&data}, NULL);
    show("scale", data);

    uint64_t last = set("unrelated", (uint64_t[]){0, 300}, 16), middle = upload((uint64_t[]){0, last, 20}, 24) + 8;
    uint64_t list[] = {4000, upload((uint64_t[]){middle, 1}, 16)}, size = sizeof list;
    launch("walk", 1, 1, NULL, (void *[]){(void *)1, list, (void *)2, &size, NULL});
    show("walk", list[1]);

    // The end of the first is the start of the second.
    static char zeros[512];
    uint64_t begin = upload(zeros, 512), end = upload(zeros, 512);
    launch("span", 1, 1, (void *[]){&begin, &end}, NULL);
    show("span", begin);

    CHECK(cuStreamBeginCapture_v2());
    launch("in_graph", 1, 1, NULL, NULL);
    CHECK(cuStreamEndCapture() || cuGraphLaunch(NULL, NULL));
    launch("indirect", 1, 1, (void *[]){&zero}, NULL);
    launch("textured", 1, 1, (void *[]){&zero}, NULL);
}
