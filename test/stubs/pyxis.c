/* Stands in for pyxis: a SPANK plugin that moves each task into a root of its own, in its task_init.
 *
 * --container-image=bare has no gpuwrap. --container-image=mounted has it where etc/enroot.fstab puts it. */
#define _GNU_SOURCE
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <slurm/spank.h>

SPANK_PLUGIN(pyxis, 1)

static struct spank_option image_option = {.name = "container-image", .arginfo = "IMAGE", .usage = "bare or mounted", .has_arg = 1};

static const char lay_out[] =
	"set -e; mount -t tmpfs tmpfs /mnt; cd /mnt; mkdir tmp; ln -s usr/bin usr/lib usr/lib64 .\n"
	"for dir in usr etc proc sys dev run var home root; do mount --mkdir --rbind /$dir $dir; done\n"
	"[ $0 = bare ] || mount --mkdir --rbind /usr opt/gpuwrap\n"
	"mount --bind /dev/null usr/bin/gpuwrap; mount -t tmpfs tmpfs usr/libexec/gpuwrap";

static int write_file(const char *path, const char *format, unsigned int id)
{
	FILE *file = fopen(path, "w");
	return !file || fprintf(file, format, id) < 0 || fclose(file);
}

int slurm_spank_init(spank_t spank, int argc, char **argv)
{
	(void)argc;
	(void)argv;
	return spank_option_register(spank, &image_option);
}

int slurm_spank_task_init(spank_t spank, int argc, char **argv)
{
	(void)argc;
	(void)argv;
	char *image;
	if (spank_option_getopt(spank, &image_option, &image) != ESPANK_SUCCESS)
		return 0;
	uid_t user = getuid();
	gid_t group = getgid();
	char *work = getcwd(NULL, 0);
	prctl(PR_SET_DUMPABLE, 1);
	if (unshare(CLONE_NEWUSER | CLONE_NEWNS) || write_file("/proc/self/setgroups", "deny", 0) ||
	    write_file("/proc/self/uid_map", "0 %u 1", user) || write_file("/proc/self/gid_map", "0 %u 1", group))
		return -1;
	if (fork() == 0) {
		execle("/bin/sh", "sh", "-c", lay_out, image, NULL, (char *[]){"PATH=/usr/bin", NULL});
		_exit(1);
	}
	int status;
	return wait(&status) < 0 || status || chroot("/mnt") || chdir(work) ? -1 : 0;
}
