/* Notices the program's NVTX ranges and marks, and makes gpuwrap's own marks. The numbers
 * and structures are those of nvtxTypes.h. */
#include "flush.h"

enum { CALLBACKS_TABLE = 1, VERSION_TABLE = 3 };
enum { CORE = 1, CORE2 = 5, FUNCTIONS = 16 };
enum { MARK_TEXT = 2 }; /* in CORE */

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

/* For its marks, this library poses as one more copy of NVTX, which shows it nsys's functions too. */
static void *own_functions[2][FUNCTIONS];
static void **own_places[2][FUNCTIONS + 1];

/* The functions that make a record are the first eleven of CORE, and the first five of CORE2. */
#define RECORDING(each) \
	each(0, 1) each(0, 2) each(0, 3) each(0, 4) each(0, 5) each(0, 6) each(0, 7) each(0, 8) each(0, 9) each(0, 10) each(0, 11) \
	each(1, 1) each(1, 2) each(1, 3) each(1, 4) each(1, 5)

/* Each takes at most two words and returns at most one, so one shape serves them all. */
typedef uint64_t nvtx_function(uint64_t, uint64_t);

#define DEFINE_STAND_IN(which, index) \
	static uint64_t stand_in_##which##_##index(uint64_t first, uint64_t second) \
	{ \
		uint64_t result = ((nvtx_function *)own_functions[which][index])(first, second); \
		note_activity(); \
		atomic_store_explicit(&guard->seat->ranges, guard->seat->activity, memory_order_relaxed); \
		return result; \
	}
RECORDING(DEFINE_STAND_IN)

/* A place that nsys has not filled holds NVTX's own function, which is left alone. */
static void replace(nvtx_tables tables, int which, unsigned index, nvtx_function *stand_in)
{
	const struct callbacks_table *callbacks = tables(CALLBACKS_TABLE);
	void *original = own_functions[which][index];
	void ***places;
	unsigned last;
	if (original && callbacks && callbacks->get_module(which ? CORE2 : CORE, &places, &last) && index <= last && *places[index] == original)
		*places[index] = stand_in;
}

void watch_nvtx(nvtx_tables tables)
{
#define REPLACE(which, index) replace(tables, which, index, stand_in_##which##_##index);
	RECORDING(REPLACE)
}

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
	if (!own_functions[0][MARK_TEXT])
		guard->connect_nvtx(own_tables);
	return own_functions[0][MARK_TEXT] != NULL;
}

void emit_mark(const char *text)
{
	void (*mark)(const char *) = own_functions[0][MARK_TEXT];
	if (mark)
		mark(text);
}
