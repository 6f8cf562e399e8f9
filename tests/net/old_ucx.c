/* A libucp.so.0 that is too old. */
#include <ucp/api/ucp.h>

void ucp_get_version(unsigned *major_version, unsigned *minor_version, unsigned *release_number)
{
    *major_version = 1;
    *minor_version = 9;
    *release_number = 0;
}
