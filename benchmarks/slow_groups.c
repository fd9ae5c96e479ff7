/* Preloaded, it makes looking up the groups of $SLOW_USER take half a second, as a distant directory server does. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <grp.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int getgrouplist(const char *user, gid_t group, gid_t *groups, int *count) {
    int (*look_up)(const char *, gid_t, gid_t *, int *) = dlsym(RTLD_NEXT, "getgrouplist");
    const char *slow = getenv("SLOW_USER");
    if (slow && strcmp(slow, user) == 0)
        usleep(500000);
    return look_up(user, group, groups, count);
}
