/* Stands in for libnvidia-ml.so.1 under the real Python bindings, and for libcuda.so.1.
 *
 * Each call reads the file that NVML_STUB names, so a test can change the hardware as it runs.
 * Its first line is MODE DRIVER_VERSION CUDA_FAULT.
 * MODE is "ok", "error", "hang", or "mismatch", in which only a new start of NVML fails.
 * Each other line is a device:
 *   KIND UUID MEMORY_MIB USE_PERCENT PID NAME
 * KIND is "card", "lost", "denied", "mig" (a card with MIG on) or "slice" (of the last "mig").
 * On the bus, the cards are in the order of their UUIDs' last letters. The first digit is a card's minor number,
 * and a slice's GPU instance.
 * A figure of -1 is one that the device won't give, and a use of -2 fails as on WSL2.
 * PID 0 is no process, and a negative one draws too.
 */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { OK = 0, INVALID_ARGUMENT = 2, NOT_SUPPORTED = 3, NO_PERMISSION = 4, NOT_FOUND = 6,
       INSUFFICIENT_SIZE = 7, GPU_IS_LOST = 15, VERSION_MISMATCH = 18, UNKNOWN = 999 };

typedef struct { char kind[8], uuid[80], name[80]; long long memory; int use, pid; } Device;
typedef struct { unsigned long long total, free, used; } Memory;
typedef struct { unsigned gpu, memory; } Use;
typedef struct { char old_id[16]; unsigned domain, bus, device; } Pci;
typedef struct { unsigned pid; unsigned long long memory; unsigned gpu_instance, compute_instance; } Process;

static Device devices[64];
static int count;
static char mode[16], driver[16], fault[16];

static const char *path(const char *suffix) {
    static char text[4096];
    snprintf(text, sizeof text, "%s%s", getenv("NVML_STUB") ?: "/etc/nvml-stub/devices", suffix);
    return text;
}

static unsigned first_digit(const Device *device) { return strtoul((char[]){device->uuid[4], 0}, NULL, 16); }

static int is(const Device *device, const char *kind) { return !strcmp(device->kind, kind); }

static int load(void) {
    for (;; usleep(20000)) {
        FILE *file = fopen(path(""), "r");
        if (!file || fscanf(file, "%15s %15s %15s", mode, driver, fault) != 3) return UNKNOWN;
        for (count = 0; count < 64; count++) {
            Device *d = &devices[count];
            if (fscanf(file, "%7s %79s %lld %d %d %79[^\n]", d->kind, d->uuid, &d->memory, &d->use, &d->pid, d->name) != 6) break;
        }
        fclose(file);
        if (strcmp(mode, "hang")) return strcmp(mode, "error") ? OK : UNKNOWN;
    }
}

int nvmlInitWithFlags(unsigned flags) { return load() ?: strcmp(mode, "mismatch") ? OK : VERSION_MISMATCH; }
int nvmlSystemGetDriverVersion(char *text, unsigned size) { snprintf(text, size, "%s", driver); return OK; }
int nvmlSystemGetCudaDriverVersion(int *version) { *version = 12080; return OK; }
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
int nvmlDeviceGetMinorNumber(Device *d, unsigned *minor) { *minor = first_digit(d); return OK; }
int nvmlDeviceGetGpuInstanceId(Device *d, unsigned *id) { *id = first_digit(d); return OK; }
int nvmlDeviceGetComputeInstanceId(Device *d, unsigned *id) { *id = 0; return OK; }
int nvmlDeviceGetPciInfo_v3(Device *d, Pci *pci) { pci->bus = d->uuid[strlen(d->uuid) - 1]; return OK; }

int nvmlDeviceGetMemoryInfo(Device *d, Memory *memory) {
    if (d->memory < 0) return is(d, "slice") ? NO_PERMISSION : NOT_SUPPORTED;
    *memory = (Memory){d->memory << 20, d->memory << 20, 0};
    return OK;
}

int nvmlDeviceGetUtilizationRates(Device *d, Use *use) {
    if (d->use == -2) return UNKNOWN;
    if (d->use < 0) return is(d, "slice") ? INVALID_ARGUMENT : NOT_SUPPORTED;
    *use = (Use){d->use, 0};
    return OK;
}

static int list(int pid, unsigned *count, Process *processes) {
    unsigned given = *count;
    *count = pid != 0;
    if (*count > given) return INSUFFICIENT_SIZE;
    if (*count) processes[0] = (Process){pid, 1 << 20, 0, 0};
    return OK;
}

/* Each process with a context has a file, named by its pid, with its state and its device. */
enum { RUNNING, LOCKED, CHECKPOINTED, FAILED, NO_CONTEXT };

static const char *context_of(int pid) {
    char suffix[32];
    snprintf(suffix, sizeof suffix, ".dev/%d", pid);
    return path(suffix);
}

static int state_of(int pid, char *uuid) {
    char proc[32], line[256] = "";
    int state = NO_CONTEXT;
    snprintf(proc, sizeof proc, "/proc/%d/statm", pid);
    FILE *file = fopen(proc, "r");
    if (file) fgets(line, sizeof line, file), fclose(file);
    if (atoi(line) && (file = fopen(context_of(pid), "r"))) fscanf(file, "%d %79s", &state, uuid), fclose(file);
    return state;
}

static int set_state(int pid, int state, const char *uuid) {
    int file = open(context_of(pid), O_WRONLY | O_CREAT, 0644);
    if (file >= 0) dprintf(file, "%d %s\n", state, uuid), close(file);
    return OK;
}

static int process_on(Device *d) {
    char uuid[80];
    int found = 0;
    DIR *folder = opendir(path(".dev"));
    for (struct dirent *entry; folder && (entry = readdir(folder));)
        if (state_of(atoi(entry->d_name), uuid) < CHECKPOINTED && !strcmp(uuid, d->uuid)) found = atoi(entry->d_name);
    if (folder) closedir(folder);
    return found;
}

int nvmlDeviceGetComputeRunningProcesses_v3(Device *d, unsigned *count, Process *processes) {
    return list(access(path(".left"), F_OK) ? abs(d->pid) ?: process_on(d) : 1, count, processes);
}

int nvmlDeviceGetGraphicsRunningProcesses_v3(Device *d, unsigned *count, Process *processes) {
    return list(d->pid < 0 ? -d->pid : 0, count, processes);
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

/* CUDA numbers the devices whose files it can open, then picks by CUDA_VISIBLE_DEVICES. CUDA_FAULT is "none", or:
 * "dead": it can't start; "fence": it can't if a card is denied; "blind": it ignores the variable;
 * "wrong": it miscalculates; "sticky": a process stays on the card;
 * "refuse": it locks no process; "stall": a checkpoint hangs; "lose": a restore fails; "forget": memory comes back empty. */
static Device *visible[64];
static int visible_count;

static int opens(const char *format, unsigned number) {
    char name[64];
    snprintf(name, sizeof name, format, number);
    int file = access("/dev/nvidiactl", F_OK) ? open("/dev/null", O_RDONLY) : open(name, O_RDONLY);
    return file >= 0 ? !close(file) : errno == ENXIO; /* no driver is behind a stand-in */
}

int cuInit(unsigned flags) {
    Device *open_to_us[64];
    int found = 0, card_opens = 0;
    if (load() || !strcmp(fault, "dead")) return UNKNOWN;
    for (Device *d = devices; d < devices + count; d++) {
        if (!is(d, "slice") && !(card_opens = opens("/dev/nvidia%u", first_digit(d))) && !strcmp(fault, "fence")) return 304;
        if (card_opens && (is(d, "card") || (is(d, "slice") && opens("/dev/nvidia-caps/nvidia-cap%u0", first_digit(d)))))
            open_to_us[found++] = d;
    }
    const char *wanted = getenv("CUDA_VISIBLE_DEVICES");
    if (!wanted || !strcmp(fault, "blind"))
        memcpy(visible, open_to_us, (visible_count = found) * sizeof *visible);
    else
        for (char *word = strtok(strdup(wanted), ","); word; word = strtok(NULL, ","))
            for (int i = 0; i < found; i++)
                if (word[0] <= '9' ? atoi(word) == i : !strcmp(word, open_to_us[i]->uuid)) visible[visible_count++] = open_to_us[i];
    mkdir(path(".dev"), 0777);
    mkdir(path(".dev/dev"), 0777);
    open(path(".dev/dev/nvidiactl"), O_RDONLY | O_CREAT | O_CLOEXEC, 0644); /* the real one stays open too */
    return visible_count ? OK : 100;
}

int cuGetErrorName(int error, const char **name) { *name = "CUDA_ERROR_OF_THE_STUB"; return OK; }
int cuDeviceGetCount(int *number) { *number = visible_count; return OK; }
int cuDeviceGet(int *device, int ordinal) { *device = ordinal; return OK; }

int cuDeviceGetUuid_v2(unsigned char *uuid, int device) {
    const char *text = visible[device]->uuid + 4;
    for (int i = 0; i < 16; i++, text += 2 + (text[2] == '-')) sscanf(text, "%2hhx", uuid + i);
    return OK;
}

int cuDevicePrimaryCtxRetain(void **context, int device) {
    if (!strcmp(fault, "sticky")) close(creat(path(".left"), 0644));
    *context = visible[device];
    return set_state(getpid(), RUNNING, visible[device]->uuid);
}

int cuCtxSetCurrent(void *context) { return context == visible[0] ? OK : 201; }
int cuCtxSynchronize(void) {
    char uuid[80];
    for (int state; (state = state_of(getpid(), uuid)) != RUNNING && state != NO_CONTEXT;) usleep(10000);
    return OK;
}

static int move(int pid, int from, int to) {
    char uuid[80];
    return state_of(pid, uuid) == from ? set_state(pid, to, uuid) : 401;
}

static int has_fault(const char *name) { return !load() && !strcmp(fault, name); }

int cuCheckpointProcessGetState(int pid, int *state) {
    char uuid[80];
    return (*state = state_of(pid, uuid)) == NO_CONTEXT ? 3 : OK;
}

int cuCheckpointProcessLock(int pid, unsigned *timeout_ms) {
    return !*timeout_ms ? 1 : has_fault("refuse") ? 801 : move(pid, RUNNING, LOCKED);
}

int cuCheckpointProcessCheckpoint(int pid, void *arguments) {
    while (has_fault("stall")) usleep(20000);
    usleep(atoi(getenv("NVML_STUB_MOVE_US") ?: "0"));
    return move(pid, LOCKED, CHECKPOINTED);
}

int cuCheckpointProcessRestore(int pid, void *arguments) {
    usleep(atoi(getenv("NVML_STUB_MOVE_US") ?: "0"));
    if (has_fault("forget")) close(creat(path(".forgot"), 0644));
    return has_fault("lose") ? move(pid, CHECKPOINTED, FAILED), 2 : move(pid, CHECKPOINTED, LOCKED);
}

int cuCheckpointProcessUnlock(int pid, void *arguments) { return move(pid, LOCKED, RUNNING); }
int cuMemsetD32_v2(unsigned long long to, unsigned value, size_t words) { memset((void *)to, value, 4 * words); return OK; }
int cuModuleLoadData(void **module, const char *text) { *module = strdup(text); return OK; }
int cuModuleGetFunction(void **kernel, void *module, const char *name) { return (*kernel = strstr(module, name)) ? OK : 500; }
int cuMemAlloc_v2(unsigned long long *address, size_t size) { *address = (size_t)calloc(1, size); return OK; }

int cuMemcpyDtoH_v2(void *to, unsigned long long from, size_t size) {
    cuCtxSynchronize();
    if (!unlink(path(".forgot"))) memset((void *)from, 0, size);
    memcpy(to, (void *)from, size);
    return OK;
}

int cuLaunchKernel(void *kernel, unsigned blocks, unsigned y, unsigned z, unsigned threads, unsigned ty, unsigned tz,
                   unsigned shared, void *stream, void **parameters, void **extra) {
    for (unsigned i = 0; i < threads; i++) (*(unsigned **)parameters[0])[i] = i * i + 7 + !strcmp(fault, "wrong");
    return OK;
}
