#include <stdint.h>

enum { GW_MAX_WATCHERS = 10 };

uintptr_t gw_connect_for_watchers(const char *address, int is_socket);
int gw_list_watchers(uintptr_t connection, unsigned entity_group, unsigned entity, unsigned short field, long long *intervals);
