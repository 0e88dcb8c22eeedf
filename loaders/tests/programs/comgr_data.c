/* Checks comgr's data objects. It must pass with AMD's library as well as with ours. */
#include "check.h"
#include <amd_comgr.h>
#include <string.h>

#define OK(call) CHECK(amd_comgr_##call == AMD_COMGR_STATUS_SUCCESS)
#define INVALID(call) CHECK(amd_comgr_##call == AMD_COMGR_STATUS_ERROR_INVALID_ARGUMENT)

int main(void) {
  const char *names[] = {"SUCCESS", "ERROR", "INVALID_ARGUMENT", "OUT_OF_RESOURCES"}, *name;
  for (int status = 0; status < 4; status++) {
    OK(status_string(status, &name));
    CHECK(!strcmp(name, names[status]));
  }
  INVALID(status_string(4, &name));
  INVALID(status_string(-1, &name));
  INVALID(status_string(AMD_COMGR_STATUS_SUCCESS, NULL));

  amd_comgr_data_t data, none = {0};
  INVALID(create_data(AMD_COMGR_DATA_KIND_UNDEF, &data));
  INVALID(create_data(0x16, &data));
  INVALID(create_data(AMD_COMGR_DATA_KIND_BYTES, NULL));
  OK(create_data(AMD_COMGR_DATA_KIND_BYTES, &data));

  amd_comgr_data_kind_t kind;
  OK(get_data_kind(data, &kind));
  CHECK(kind == AMD_COMGR_DATA_KIND_BYTES);
  INVALID(get_data_kind(none, &kind));
  CHECK(kind == AMD_COMGR_DATA_KIND_UNDEF);

  size_t size;
  char given[] = "abcdef", taken[] = "......";
  INVALID(get_data(data, &size, NULL));
  INVALID(set_data(data, 0, given));
  INVALID(set_data(data, 6, NULL));
  INVALID(set_data(none, 6, given));
  OK(set_data(data, 2, "xy"));
  OK(set_data(data, 6, given));
  given[0] = '!';
  INVALID(get_data(data, NULL, taken));
  INVALID(get_data(none, &size, NULL));
  OK(get_data(data, &size, NULL));
  CHECK(size == 6);
  size = 4;
  OK(get_data(data, &size, taken));
  CHECK(size == 4 && !strcmp(taken, "abcd.."));

  INVALID(get_data_isa_name(data, &size, NULL));
  INVALID(get_data_isa_name(none, &size, NULL));
  INVALID(release_data(none));
  OK(release_data(data));
}
