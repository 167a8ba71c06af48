/* The few functions of NVIDIA's libraries that must do something. The "device" is the host's memory.
   DRIVER_VERSION (such as 12040) sets the driver's age, and copies fail once the file FAULT_FILE exists. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { RUNTIME_VERSION = 13000, INSUFFICIENT_DRIVER = 35, ILLEGAL_ADDRESS = 700 };

static int driver_version(void) {
    const char *version = getenv("DRIVER_VERSION");
    return version ? atoi(version) : RUNTIME_VERSION;
}

static int answer(int *place, int value) { return *place = value, 0; }
static int allocate(void **place, size_t size) { return *place = calloc(1, size + 1), 0; }
static int release(void *place) { return free(place), 0; }

int cuDeviceGetCount(int *count) { return answer(count, 1); }
int cuDriverGetVersion(int *version) { return answer(version, driver_version()); }
int cudaDriverGetVersion(int *version) { return answer(version, driver_version()); }
int cudaRuntimeGetVersion(int *version) { return answer(version, RUNTIME_VERSION); }
int cudaGetDeviceCount(int *count) { return answer(count, 1); }
int cudaGetDevice(int *device) { return answer(device, 0); }
int cudaSetDevice(void) { return driver_version() < RUNTIME_VERSION ? INSUFFICIENT_DRIVER : 0; }
int cudaMalloc(void **place, size_t size) { return allocate(place, size); }
int cudaMallocHost(void **place, size_t size) { return allocate(place, size); }
int cudaFree(void *place) { return release(place); }
int cudaFreeHost(void *place) { return release(place); }
int cudaStreamCreateWithFlags(void **stream) { return allocate(stream, 0); }
int cudaEventCreateWithFlags(void **event) { return allocate(event, 0); }
int cublasCreate_v2(void **handle) { return allocate(handle, 0); }
int cudnnCreate(void **handle) { return allocate(handle, 0); }
size_t cudnnGetVersion(void) { return 91400; }

int cudaMemGetInfo(size_t *available, size_t *total) {
    *available = *total = (size_t)16 << 30;
    return 0;
}

int cudaMemcpy(void *target, const void *source, size_t size) {
    memmove(target, source, size);
    const char *fault = getenv("FAULT_FILE");
    return fault && access(fault, F_OK) == 0 ? ILLEGAL_ADDRESS : 0;
}

int cudaMemcpyAsync(void *target, const void *source, size_t size) { return cudaMemcpy(target, source, size); }

const char *cudaGetErrorString(int code) {
    return code == INSUFFICIENT_DRIVER ? "CUDA driver version is insufficient for CUDA runtime version"
                                       : "an illegal memory access was encountered";
}

/* The start of CUDA 13's cudaDeviceProp. */
struct properties {
    char names[288];
    size_t memory, shared_memory;
    int registers, warp;
    size_t pitch;
    int threads, block[3], grid[3];
    size_t constant_memory;
    int major, minor;
    size_t alignments[2];
    int processors;
};

int cudaGetDeviceProperties(struct properties *device) {
    *device = (struct properties){
        "Stand-in", (size_t)16 << 30, 49152, 65536, 32, INT32_MAX, 1024, {1024, 1024, 64},
        {INT32_MAX, 65535, 65535}, 65536, 8, 0, {512, 32}, 40,
    };
    return 0;
}
