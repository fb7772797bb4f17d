// A Vulkan driver that passes every call on to the library DRIVER, but never lets a wait time out.
// After a wait that timed out, wgpu 30 can panic: see "A hang on CubeCL 0.12" in docs/vulkan.md.
//
// With WEAK it also lacks Vulkan's memory model, so CubeCL falls back to WGSL. With OLD it stops at
// Vulkan 1.2.

#include <dlfcn.h>
#include <stdint.h>
#include <string.h>

typedef void *(*Lookup)(void *owner, const char *name);

static Lookup device_lookup;
static int (*wait_semaphores)(void *device, const void *info, uint64_t timeout);

static void *of_driver(const char *name) { return dlsym(dlopen(DRIVER, RTLD_NOW), name); }

// A timeout of zero only asks.
static int wait_patiently(void *device, const void *info, uint64_t timeout) {
    return wait_semaphores(device, info, timeout ? UINT64_MAX : 0);
}

struct Feature {
    int type;
    struct Feature *next;
    uint32_t is_present;
};

static void (*get_features)(void *device, struct Feature *chain);

static void get_fewer_features(void *device, struct Feature *chain) {
    const int memory_model = 1000211000;
    get_features(device, chain);
    for (; chain; chain = chain->next)
        if (chain->type == memory_model) chain->is_present = 0;
}

static void (*get_properties[2])(void *device, uint32_t *properties);

static void get_old_properties(void *device, uint32_t *properties) {
    get_properties[0](device, properties);
    properties[0] = 1 << 22 | 2 << 12;
}

static void get_old_properties2(void *device, uint32_t *chained) {
    get_properties[1](device, chained);
    chained[4] = 1 << 22 | 2 << 12;
}

static void *look_up_for_device(void *device, const char *name) {
    void *function = device_lookup(device, name);
    if (!function || !strstr(name, "vkWaitSemaphores")) return function;
    wait_semaphores = function;
    return wait_patiently;
}

void *vk_icdGetInstanceProcAddr(void *instance, const char *name) {
    void *function = ((Lookup)of_driver(__func__))(instance, name);
#ifdef WEAK
    if (function && strstr(name, "vkGetPhysicalDeviceFeatures2")) {
        get_features = function;
        return get_fewer_features;
    }
#endif
#ifdef OLD
    if (function && strstr(name, "vkGetPhysicalDeviceProperties")) {
        int is_chained = strchr(name, '2') != NULL;
        get_properties[is_chained] = function;
        return is_chained ? get_old_properties2 : get_old_properties;
    }
#endif
    if (!function || strcmp(name, "vkGetDeviceProcAddr")) return function;
    device_lookup = function;
    return look_up_for_device;
}

void *vk_icdGetPhysicalDeviceProcAddr(void *instance, const char *name) {
    return ((Lookup)of_driver(__func__))(instance, name);
}

int vk_icdNegotiateLoaderICDInterfaceVersion(uint32_t *version) {
    return ((int (*)(uint32_t *))of_driver(__func__))(version);
}
