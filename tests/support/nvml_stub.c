/* Stands in for libnvidia-ml.so.1 under the real Python bindings.
 *
 * Each call reads the file that NVML_STUB names, so a test can change the hardware as it runs.
 * The first line is "ok", "error" or "hang". Each other line is a device:
 *   KIND UUID MEMORY_MIB USE_PERCENT PID NAME
 * KIND is "card", "lost", "denied", "mig" (a card with MIG on) or "slice" (of the last "mig").
 * On the bus, the cards are in the order of their UUIDs' last letters.
 * A negative figure is one that the device won't give. PID 0 is no process.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { OK = 0, INVALID_ARGUMENT = 2, NOT_SUPPORTED = 3, NO_PERMISSION = 4, NOT_FOUND = 6,
       INSUFFICIENT_SIZE = 7, GPU_IS_LOST = 15, UNKNOWN = 999 };

typedef struct { char kind[8], uuid[80], name[80]; long long memory; int use, pid; } Device;
typedef struct { unsigned long long total, free, used; } Memory;
typedef struct { unsigned gpu, memory; } Use;
typedef struct { char old_id[16]; unsigned domain, bus, device; } Pci;
typedef struct { unsigned pid; unsigned long long memory; unsigned gpu_instance, compute_instance; } Process;

static Device devices[64];
static int count;

static int is(const Device *device, const char *kind) { return !strcmp(device->kind, kind); }

static int load(void) {
    for (;; usleep(20000)) {
        char mode[16] = "";
        FILE *file = fopen(getenv("NVML_STUB"), "r");
        if (!file || fscanf(file, "%15s", mode) != 1) return UNKNOWN;
        for (count = 0; count < 64; count++) {
            Device *d = &devices[count];
            if (fscanf(file, "%7s %79s %lld %d %d %79[^\n]", d->kind, d->uuid, &d->memory, &d->use, &d->pid, d->name) != 6) break;
        }
        fclose(file);
        if (strcmp(mode, "hang")) return strcmp(mode, "ok") ? UNKNOWN : OK;
    }
}

int nvmlInitWithFlags(unsigned flags) { return load(); }
int nvmlShutdown(void) { return OK; }
const char *nvmlErrorString(int error) { return "an error of the stub"; }

int nvmlDeviceGetCount_v2(unsigned *cards) {
    int status = load();
    *cards = 0;
    for (int i = 0; i < count; i++) *cards += !is(&devices[i], "slice");
    return status;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, Device **handle) {
    for (int i = 0; i < count; i++)
        if (!is(&devices[i], "slice") && index-- == 0) {
            *handle = &devices[i];
            return is(*handle, "lost") ? GPU_IS_LOST : is(*handle, "denied") ? NO_PERMISSION : OK;
        }
    return INVALID_ARGUMENT;
}

int nvmlDeviceGetUUID(Device *d, char *text, unsigned size) { snprintf(text, size, "%s", d->uuid); return OK; }
int nvmlDeviceGetName(Device *d, char *text, unsigned size) { snprintf(text, size, "%s", d->name); return OK; }
int nvmlDeviceGetPciInfo_v3(Device *d, Pci *pci) { pci->bus = d->uuid[strlen(d->uuid) - 1]; return OK; }

int nvmlDeviceGetMemoryInfo(Device *d, Memory *memory) {
    if (d->memory < 0) return is(d, "slice") ? NO_PERMISSION : NOT_SUPPORTED;
    *memory = (Memory){d->memory << 20, d->memory << 20, 0};
    return OK;
}

int nvmlDeviceGetUtilizationRates(Device *d, Use *use) {
    if (d->use < 0) return is(d, "slice") ? INVALID_ARGUMENT : NOT_SUPPORTED;
    *use = (Use){d->use, 0};
    return OK;
}

int nvmlDeviceGetComputeRunningProcesses_v3(Device *d, unsigned *count, Process *processes) {
    unsigned given = *count;
    *count = d->pid != 0;
    if (*count > given) return INSUFFICIENT_SIZE;
    if (*count) processes[0] = (Process){d->pid, 1 << 20, 0, 0};
    return OK;
}

int nvmlDeviceGetMigMode(Device *d, unsigned *current, unsigned *pending) {
    *current = *pending = 1;
    return is(d, "mig") ? OK : NOT_SUPPORTED;
}

int nvmlDeviceGetMaxMigDeviceCount(Device *d, unsigned *most) { *most = 7; return OK; }

int nvmlDeviceGetMigDeviceHandleByIndex(Device *d, unsigned index, Device **handle) {
    for (Device *slice = d + 1; slice < devices + count && is(slice, "slice"); slice++)
        if (index-- == 0) { *handle = slice; return OK; }
    return NOT_FOUND;
}
