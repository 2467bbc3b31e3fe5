/* Notices the program's NVTX ranges, and makes gpuwrap's own marks. The numbers
 * and structures are those of nvtxTypes.h. */
#include "flush.h"

enum { CALLBACKS_TABLE = 1, VERSION_TABLE = 3 };
enum { CORE = 1, CORE2 = 5, FUNCTIONS = 16 };
enum { MARK = 2, RANGE_END = 7, RANGE_POP = 11 }; /* in CORE */
enum { DOMAIN_RANGE_END = 3, DOMAIN_RANGE_POP = 5 }; /* in CORE2 */

/* A module is a list of the places where NVTX keeps its function pointers. */
struct callbacks_table {
	size_t size;
	int (*get_module)(int module, void ****places, unsigned *last);
};

struct version_table {
	size_t size;
	uint32_t version;
	uint32_t reserved;
	void (*set_tool_version)(uint32_t version);
};

/* nsys's functions that end a range. */
static void *nsys_end;
static void *nsys_pop;
static void *nsys_domain_end;
static void *nsys_domain_pop;

static void note_range(void)
{
	note_activity();
	atomic_store_explicit(&guard->seat->ranges, guard->seat->activity, memory_order_relaxed);
}

static void end_range(uint64_t id)
{
	((__typeof__(end_range) *)nsys_end)(id);
	note_range();
}

static int pop_range(void)
{
	int depth = ((__typeof__(pop_range) *)nsys_pop)();
	note_range();
	return depth;
}

static void end_domain_range(void *domain, uint64_t id)
{
	((__typeof__(end_domain_range) *)nsys_domain_end)(domain, id);
	note_range();
}

static int pop_domain_range(void *domain)
{
	int depth = ((__typeof__(pop_domain_range) *)nsys_domain_pop)(domain);
	note_range();
	return depth;
}

/* A place that nsys has not filled holds NVTX's own function, which is left alone. */
static void stand_in(nvtx_tables tables, int module, unsigned index, void **original, void *replacement)
{
	const struct callbacks_table *callbacks = tables(CALLBACKS_TABLE);
	void ***places;
	unsigned last;
	if (*original && callbacks && callbacks->get_module(module, &places, &last) && index <= last && *places[index] == *original)
		*places[index] = replacement;
}

void watch_nvtx(nvtx_tables tables)
{
	stand_in(tables, CORE, RANGE_END, &nsys_end, end_range);
	stand_in(tables, CORE, RANGE_POP, &nsys_pop, pop_range);
	stand_in(tables, CORE2, DOMAIN_RANGE_END, &nsys_domain_end, end_domain_range);
	stand_in(tables, CORE2, DOMAIN_RANGE_POP, &nsys_domain_pop, pop_domain_range);
}

/* For its marks, this library poses as one more copy of NVTX. */
static void *own_functions[2][FUNCTIONS];
static void **own_places[2][FUNCTIONS + 1];

static int get_own_module(int module, void ****places, unsigned *last)
{
	if (module != CORE && module != CORE2)
		return 0;
	int which = module == CORE2;
	for (int i = 1; i < FUNCTIONS; i++)
		own_places[which][i] = &own_functions[which][i];
	*places = own_places[which];
	*last = FUNCTIONS;
	return 1;
}

static void ignore_version(uint32_t version)
{
	(void)version;
}

static const void *own_tables(uint32_t id)
{
	static const struct callbacks_table callbacks = {sizeof callbacks, get_own_module};
	static const struct version_table version = {sizeof version, 3, 0, ignore_version};
	if (id == CALLBACKS_TABLE)
		return &callbacks;
	return id == VERSION_TABLE ? &version : NULL;
}

/* Reports whether marks can be made. */
int prepare_marks(void)
{
	if (!own_functions[0][MARK])
		guard->connect_nvtx(own_tables);
	nsys_end = own_functions[0][RANGE_END];
	nsys_pop = own_functions[0][RANGE_POP];
	nsys_domain_end = own_functions[1][DOMAIN_RANGE_END];
	nsys_domain_pop = own_functions[1][DOMAIN_RANGE_POP];
	return own_functions[0][MARK] != NULL;
}

void emit_mark(const char *text)
{
	void (*mark)(const char *) = own_functions[0][MARK];
	if (mark)
		mark(text);
}
