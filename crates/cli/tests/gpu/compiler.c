// compiler WAY LIBRARY OPTION...: compiles standard input with NVRTC, and writes the cubin to out.cubin.
//
// The ways to reach NVRTC: "linked" with its symbols, or "opened" with dlsym on LIBRARY, as CuPy and PyTorch do.
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef int (*Call)();
int nvrtcCreateProgram(), nvrtcAddNameExpression(), nvrtcCompileProgram(), nvrtcGetLoweredName(), nvrtcGetCUBINSize(),
    nvrtcGetCUBIN(), nvrtcGetProgramLog(), nvrtcDestroyProgram();

#define CALL(name) (library ? (Call)dlsym(library, #name) : name)

static char source[1 << 16], text[1 << 20];

int main(int count, char **words) {
    void *library = strcmp(words[1], "opened") ? NULL : dlopen(words[2], RTLD_NOW), *program;
    const char *lowered;
    size_t size;
    if (!fread(source, 1, sizeof source - 1, stdin) || CALL(nvrtcCreateProgram)(&program, source, "k.cu", 0, NULL, NULL) ||
        CALL(nvrtcAddNameExpression)(program, "k<3>"))
        return 3;
    if (CALL(nvrtcCompileProgram)(program, count - 3, words + 3)) {
        CALL(nvrtcGetProgramLog)(program, text);
        return puts(text), 2;
    }
    if (CALL(nvrtcGetLoweredName)(program, "k<3>", &lowered) || CALL(nvrtcGetCUBINSize)(program, &size) ||
        (size && CALL(nvrtcGetCUBIN)(program, text)))
        return 3;
    puts(lowered);
    FILE *out = fopen("out.cubin", "wb");
    return fwrite(text, 1, size, out) != size || fclose(out) || CALL(nvrtcDestroyProgram)(&program);
}
