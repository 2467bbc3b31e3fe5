/* Ends as nsys's library does when it meets an exception that it does not catch. */
#include <stdlib.h>

int InitializeInjection(void)
{
	abort();
}
