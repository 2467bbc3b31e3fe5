/* Changes which function a loaded library reaches under a name, by rewriting its
 * table of imports. Unlike LD_PRELOAD, this can single out one library. */
#include <link.h>
#include <sys/mman.h>

#include "guard.h"

#if defined(__x86_64__)
#define IS_IMPORT(type) ((type) == R_X86_64_JUMP_SLOT || (type) == R_X86_64_GLOB_DAT)
#elif defined(__aarch64__)
#define IS_IMPORT(type) ((type) == R_AARCH64_JUMP_SLOT || (type) == R_AARCH64_GLOB_DAT)
#else
#define IS_IMPORT(type) ((void)(type), 0)
#endif

struct request {
	uintptr_t address;
	int wanted_within; /* whether the libraries to change are those that hold the address */
	const struct binding *bindings;
	size_t count;
};

static const ElfW(Phdr) *segment_at(const struct dl_phdr_info *library, ElfW(Word) type, uintptr_t address)
{
	for (int i = 0; i < library->dlpi_phnum; i++) {
		const ElfW(Phdr) *segment = &library->dlpi_phdr[i];
		if (segment->p_type == type && address - (library->dlpi_addr + segment->p_vaddr) < segment->p_memsz)
			return segment;
	}
	return NULL;
}

static void write_import(const struct dl_phdr_info *library, uintptr_t slot, void *function)
{
	uintptr_t page_size = (uintptr_t)getpagesize();
	uintptr_t page = slot & -page_size;
	const ElfW(Phdr) *loaded = segment_at(library, PT_LOAD, slot);
	const ElfW(Phdr) *sealed = segment_at(library, PT_GNU_RELRO, slot);
	if (!loaded || !(loaded->p_flags & PF_W))
		return;
	/* The loader seals whole pages only. */
	int read_only = sealed && page + page_size <= library->dlpi_addr + sealed->p_vaddr + sealed->p_memsz;
	if (read_only && mprotect((void *)page, page_size, PROT_READ | PROT_WRITE) != 0)
		return;
	atomic_store((void *_Atomic *)slot, function);
	if (read_only)
		mprotect((void *)page, page_size, PROT_READ);
}

static uintptr_t dynamic_value(const struct dl_phdr_info *library, ElfW(Sxword) tag)
{
	for (int i = 0; i < library->dlpi_phnum; i++) {
		if (library->dlpi_phdr[i].p_type != PT_DYNAMIC)
			continue;
		for (const ElfW(Dyn) *entry = (void *)(library->dlpi_addr + library->dlpi_phdr[i].p_vaddr); entry->d_tag != DT_NULL; entry++)
			if (entry->d_tag == tag)
				return entry->d_un.d_val;
	}
	return 0;
}

/* The loader has added the library's base to these, unless it could not write there. */
static const void *dynamic_table(const struct dl_phdr_info *library, ElfW(Sxword) tag)
{
	uintptr_t address = dynamic_value(library, tag);
	return (const void *)(address && address < library->dlpi_addr ? address + library->dlpi_addr : address);
}

static void rebind_table(const struct dl_phdr_info *library, const struct request *request, ElfW(Sxword) table, ElfW(Sxword) size)
{
	const ElfW(Rela) *relocations = dynamic_table(library, table);
	const ElfW(Sym) *symbols = dynamic_table(library, DT_SYMTAB);
	const char *names = dynamic_table(library, DT_STRTAB);
	size_t count = relocations && symbols && names ? dynamic_value(library, size) / sizeof *relocations : 0;
	for (size_t i = 0; i < count; i++) {
		const ElfW(Sym) *symbol = &symbols[ELF64_R_SYM(relocations[i].r_info)];
		if (!IS_IMPORT(ELF64_R_TYPE(relocations[i].r_info)) || symbol->st_shndx != SHN_UNDEF)
			continue;
		for (size_t j = 0; j < request->count; j++)
			if (strcmp(names + symbol->st_name, request->bindings[j].name) == 0)
				write_import(library, library->dlpi_addr + relocations[i].r_offset, request->bindings[j].function);
	}
}

/* The loader calls this with its list locked, so two threads never unseal the same page at once. */
static int rebind(struct dl_phdr_info *library, size_t size, void *data)
{
	const struct request *request = data;
	(void)size;
	if ((segment_at(library, PT_LOAD, request->address) != NULL) == request->wanted_within) {
		rebind_table(library, request, DT_JMPREL, DT_PLTRELSZ);
		rebind_table(library, request, DT_RELA, DT_RELASZ);
	}
	return 0;
}

void rebind_library(const void *address_within, const struct binding *bindings, size_t count)
{
	dl_iterate_phdr(rebind, &(struct request){(uintptr_t)address_within, 1, bindings, count});
}

/* Changes every library but the guard, and the program itself. */
void rebind_other_libraries(const struct binding *bindings, size_t count)
{
	dl_iterate_phdr(rebind, &(struct request){(uintptr_t)rebind, 0, bindings, count});
}
