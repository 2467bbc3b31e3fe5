/* GOMAXPROCS and its like are meant for the workload. Go's runtime would obey them in the wrapper too,
 * and so use up the job's memory or refuse to start. They are blanked until it has read its environment. */
#include <string.h>

#include "child.h"

static char *const blanks[GW_TUNINGS] = {"GOMAXPROCS=", "GOGC=", "GOMEMLIMIT=", "GODEBUG=", "GOTRACEBACK="};

const char *gw_hidden_tunings[GW_TUNINGS];

/* Only the pointers change, so /proc shows the real values throughout. */
void gw_hide_tunings(char **envp)
{
	for (; *envp; envp++) {
		for (int i = 0; i < GW_TUNINGS; i++) {
			if (!gw_hidden_tunings[i] && strncmp(*envp, blanks[i], strlen(blanks[i])) == 0) {
				gw_hidden_tunings[i] = *envp;
				*envp = blanks[i];
			}
		}
	}
}
